package ingest_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"sluice/internal/lab/labtest"
	"sluice/internal/offline/ingest"
	"sluice/internal/offline/replay"
	"sluice/policy"
)

var le = binary.LittleEndian

// run replays a file under a policy for egress, since what a reader finds shows in the verdicts.
func run(t testing.TB, file []byte, view ingest.View, keys string, options replay.Options) *replay.Direction {
	source, err := ingest.NewSource(bytes.NewReader(file), view)
	labtest.Check(t, err)
	result, err := replay.New(source, []replay.Scenario{{Policies: egress(t, keys)}}, options).Run()
	labtest.Check(t, errors.Join(err, source.Damage()))
	return result.Outcomes[0].Directions[0]
}

func egress(t testing.TB, keys string) []*policy.Policy {
	config := labtest.Must(policy.Parse("test", []byte("egress = {"+keys+"}")))(t)
	return []*policy.Policy{labtest.Must(config.Resolve(policy.Egress, 1500))(t)}
}
