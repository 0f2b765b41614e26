package control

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
