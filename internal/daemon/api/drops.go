package api

import "sluice/shaper"

// Drops are dropped packets by reason.
type Drops struct {
	Profile int64 `json:"profile"`
	Full    int64 `json:"full"`
	Evicted int64 `json:"evicted"`
	AQM     int64 `json:"aqm"`
	Loss    int64 `json:"loss"`
	Ack     int64 `json:"ack"`
	Quota   int64 `json:"quota"`
	Blocked int64 `json:"blocked"`
}

// DropReasons joins each of the engine's reasons to its field. Status, top and metrics all follow it.
var DropReasons = [...]struct {
	shaper.Reason
	In func(*Drops) *int64
}{
	{shaper.OutOfProfile, func(d *Drops) *int64 { return &d.Profile }},
	{shaper.QueueFull, func(d *Drops) *int64 { return &d.Full }},
	{shaper.Evicted, func(d *Drops) *int64 { return &d.Evicted }},
	{shaper.AQM, func(d *Drops) *int64 { return &d.AQM }},
	{shaper.Loss, func(d *Drops) *int64 { return &d.Loss }},
	{shaper.RedundantAck, func(d *Drops) *int64 { return &d.Ack }},
	{shaper.OverQuota, func(d *Drops) *int64 { return &d.Quota }},
	{shaper.Blocked, func(d *Drops) *int64 { return &d.Blocked }},
}
