package pcap

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// folder holds files in memory, and counts those that are open.
type folder struct {
	files          []File
	open, mostOpen int
}

type openFile struct {
	io.Reader
	in *folder
}

func (f openFile) Close() error {
	f.in.open--
	return nil
}

func (f *folder) add(name string, content []byte) {
	f.files = append(f.files, File{Name: name, Open: func() (io.ReadCloser, error) {
		f.open++
		f.mostOpen = max(f.mostOpen, f.open)
		return openFile{bytes.NewReader(content), f}, nil
	}})
}

// recorded is a daemon's capture, whose packets say in their data and their context when they are stamped.
func recorded(seconds ...int64) []byte {
	var file bytes.Buffer
	w, _ := Header{Format: PcapNG, Link: LinkRaw, Dev: "eth0", Recording: Recording{Direction: "ingress"}}.Begin(&file) // a buffer never fails
	for _, second := range seconds {
		_ = w.Write(&Packet{Time: time.Unix(second, 7), Link: LinkRaw, Data: fmt.Append(nil, second), Inbound: true, FCSBytes: 2, Comment: fmt.Append(nil, "user=u uid=", second)})
	}
	_ = w.Flush()
	return file.Bytes()
}

func secondsOf(t rapid.TB, s *Set) (seconds []int64) {
	for {
		var p Packet
		if err := s.Read(&p); errors.Is(err, io.EOF) {
			return seconds
		} else if err != nil {
			t.Fatal(err)
		}
		seconds = append(seconds, p.Time.Unix())
		got := fmt.Sprintln(string(p.Data), p.Context.UID, p.Context.User, p.Time.Nanosecond(), p.Number, p.Interface.Name, p.Inbound, p.FCSBytes, p.Link)
		if want := fmt.Sprintln(p.Time.Unix(), p.Time.Unix(), "u", 7, len(seconds), "eth0", true, 2, LinkRaw); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestFilesAreMergedInTimeOrderWithFewOpen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const mostOpen = 4
		var in folder
		var want, firsts []int64
		in.add("bare", recorded())
		for i, seconds := range rapid.SliceOfN(rapid.SliceOfN(rapid.Int64Range(1, 100), 0, 8), 2, 25).Draw(t, "files") {
			if slices.Sort(seconds); len(seconds) > 0 && slices.Contains(firsts, seconds[0]) {
				continue // it would be a copy of another file, as far as they agree
			}
			firsts = append(firsts, seconds[:min(len(seconds), 1)]...)
			in.add(fmt.Sprint(i), recorded(seconds...))
			want = append(want, seconds...)
		}
		s, err := openSet(in.files, mostOpen)
		if err != nil {
			t.Fatal(err)
		}
		slices.Sort(want)
		if got := secondsOf(t, s); !slices.Equal(got, want) || in.mostOpen > mostOpen || in.open != 0 {
			t.Fatalf("got %v, want %v; %d files were open at once, and %d still are", got, want, in.mostOpen, in.open)
		}
	})
}

func TestACopyOfAFileAddsNoPacket(t *testing.T) {
	var in folder
	want := []int64{1, 1, 2, 4, 3, 5}
	in.add("a", recorded(want[:3]...))
	in.add("b", recorded(want...))
	in.add("c", recorded(want...))
	in.add("next", recorded(5, 6))
	s, err := OpenSet(in.files)
	if err != nil {
		t.Fatal(err)
	}
	if got := secondsOf(t, s); !slices.Equal(got, append(want, 5, 6)) || in.open != 0 {
		t.Errorf("got %v, and %d files are still open", got, in.open)
	}
}

func TestARotatedSetIsReadOneFileAtATime(t *testing.T) {
	var in folder
	for i := int64(200); i > 0; i-- {
		in.add(fmt.Sprint("cap", i), recorded(i, i+1))
	}
	s, err := OpenSet(in.files)
	if err != nil {
		t.Fatal(err)
	}
	if got := secondsOf(t, s); len(got) != 400 || !slices.IsSorted(got) || in.mostOpen != 1 {
		t.Errorf("%d packets, with %d files open at once", len(got), in.mostOpen)
	}
}

func TestNeitherAStrayStampNorDamageLosesTheRestOfASet(t *testing.T) {
	const stray = 1e9
	var in folder
	cut := recorded(2, 4)
	in.add("stray", recorded(stray, 1, stray, 3, 6))
	in.add("cut", cut[:len(cut)-1])
	in.add("new", nil)
	in.add("last", recorded(5, 7))
	s, err := OpenSet(in.files)
	if err != nil {
		t.Fatal(err)
	}
	if got := secondsOf(t, s); !slices.Equal(got, []int64{stray, 1, 2, stray, 3, 5, 6, 7}) || s.Damage() == nil {
		t.Errorf("got %v, %v", got, s.Damage())
	}
	if want := []string{"new is empty", "cut: the capture is cut off"}; !slices.EqualFunc(s.Warnings(), want, strings.HasPrefix) {
		t.Errorf("warnings %q", s.Warnings())
	}
}
