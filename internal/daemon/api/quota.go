package api

import "time"

// Quota is the state of a class's quota.
type Quota struct {
	Name      string     `json:"name,omitempty"`
	Bytes     int64      `json:"bytes"`
	UsedBytes int64      `json:"used_bytes"` // with Each, by all addresses together
	UsedUp    bool       `json:"used_up"`    // never with Each
	Drops     bool       `json:"drops"`      // once used up; otherwise it lowers the rate
	Renews    time.Time  `json:"renews"`     // in the policy's time zone
	Each      *EachQuota `json:"each,omitempty"`
}

// EachQuota describes the addresses that each have a quota.
type EachQuota struct {
	Addresses int            `json:"addresses"`
	UsedUp    int            `json:"used_up"`
	Heaviest  []AddressUsage `json:"heaviest"` // first
}

// AddressUsage is what one address has used.
type AddressUsage struct {
	Address   string `json:"address"`
	UsedBytes int64  `json:"used_bytes"`
}

// UsedShare returns how much of the quota is used, or with Each, of the heaviest address's.
func (q *Quota) UsedShare() float64 {
	switch {
	case q.Each == nil:
		return float64(q.UsedBytes) / float64(q.Bytes)
	case len(q.Each.Heaviest) == 0:
		return 0
	}
	return float64(q.Each.Heaviest[0].UsedBytes) / float64(q.Bytes)
}
