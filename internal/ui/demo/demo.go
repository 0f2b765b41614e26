// Package demo shows each way that Sluice can treat traffic: live between
// throw-away hosts where the machine allows, and otherwise in virtual time.
package demo

import (
	"context"
	"io"
)

// A network carries the traffic of scenes.
type network interface {
	stream(context.Context, scene) (outcome, error)
	call(context.Context, scene) (outcome, error)
}

// wording is the text that depends on the network.
type wording struct {
	opening, bulk, closing string
}

// present plays every scene, showing each as it ends. The end of the context stops it without error.
func present(ctx context.Context, out io.Writer, on network, words wording) error {
	page := &page{out: out, styled: showsStyles(out)}
	err := playAll(ctx, page, on, words)
	if ctx.Err() != nil {
		page.paragraph("Stopped. Nothing is left behind.")
		return page.err
	}
	return err
}

func playAll(ctx context.Context, page *page, on network, words wording) error {
	var outcomes []outcome
	play := func(scenes []scene, act func(context.Context, scene) (outcome, error), show func(outcome)) error {
		for _, s := range scenes {
			if page.err != nil {
				return page.err
			}
			o, err := act(ctx, s)
			if err != nil {
				return err
			}
			show(o)
			outcomes = append(outcomes, o)
		}
		return nil
	}

	page.title("Sluice demo")
	page.paragraph(words.opening)
	page.heading("Four ways to hold a 20 Mbit/s UDP stream to 10 Mbit/s")
	page.legend()
	if err := play(streamScenes, on.stream, page.chart); err != nil {
		return err
	}
	page.heading("The delay of a call beside " + words.bulk)
	if err := play(callScenes, on.call, page.delayBar); err != nil {
		return err
	}
	page.heading("At the receiver, after the first second")
	page.table(outcomes)
	page.paragraph(words.closing)
	page.nextSteps()
	return page.err
}
