package instance

import (
	"sluice/internal/daemon/control"
	"sluice/internal/daemon/controllers"
	"sluice/internal/daemon/datapath"
	"sluice/internal/daemon/telemetry"
	"sluice/policy"
)

// TEMPORARY: until the supervisor names these in their own packages.
type (
	Workers      = datapath.Workers
	SharedQuotas = controllers.SharedQuotas
)

// SampleInterval is TEMPORARY: likewise.
const SampleInterval = telemetry.SampleInterval

type classList []control.Class

func (l classList) Len() int                      { return len(l) }
func (l classList) Peek(index int) *control.Class { return &l[index] }

// Status is TEMPORARY: until the API chooses from a Snapshot.
func (in *Instance) Status(q control.Query) control.Status {
	status := in.Snapshot()
	for name, d := range [...]*control.Direction{status.Egress, status.Ingress} {
		if d == nil {
			continue
		}
		chosen, selection := q.Select(classList(d.Classes))
		classes := make([]control.Class, len(chosen))
		for i, index := range chosen {
			if classes[i] = d.Classes[index]; !q.Selects() {
				classes[i].Path = ""
			}
		}
		if d.Classes = classes; q.Selects() {
			d.Selection = selection
		}
		if q.Busiest && (q.Class == "" || selection.Class != "") {
			d.Hosts, d.Flows = in.Busiest(policy.Direction(name), selection.Class)
		}
	}
	return status
}
