package control

import "sluice/internal/daemon/api"

// TEMPORARY: these names have moved to package api.

//nolint:revive // aliases
type (
	Status         = api.Status
	Direction      = api.Direction
	Class          = api.Class
	Rate           = api.Rate
	Counts         = api.Counts
	Link           = api.Link
	Delay          = api.Delay
	DelayCounts    = api.DelayCounts
	Host           = api.Host
	Flow           = api.Flow
	Change         = api.Change
	Refusal        = api.Refusal
	Adaptive       = api.Adaptive
	Probes         = api.Probes
	Reflector      = api.Reflector
	RoundTrips     = api.RoundTrips
	Budget         = api.Budget
	Drops          = api.Drops
	Quota          = api.Quota
	EachQuota      = api.EachQuota
	AddressUsage   = api.AddressUsage
	Query          = api.Query
	Selection      = api.Selection
	Order          = api.Order
	Record         = api.Record
	CaptureRequest = api.CaptureRequest
	Pod            = api.Pod
)

//nolint:revive // aliases
const (
	NoDifference   = api.NoDifference
	BudgetJoining  = api.BudgetJoining
	BudgetLeased   = api.BudgetLeased
	BudgetFallback = api.BudgetFallback
)

//nolint:revive // aliases
var DelayBounds, DropReasons = api.DelayBounds, api.DropReasons
