package settings

import "strings"

// Request is the policy part of a command line.
type Request struct {
	ConfigFile  string            `json:"config,omitempty"`
	Direction   string            `json:"direction,omitempty"`
	Values      map[string]string `json:"values,omitempty"` // by key; they override the file's
	IngressRate string            `json:"ingress_rate,omitempty"`

	AllowUnknownUsers bool `json:"-"` // as in policy.Config
	DryRun            bool `json:"-"` // then no policy is needed

	// Class, if not empty, is the one that the values are for.
	Class string `json:"class,omitempty"`
	// In place of a policy, "set" may renew the quota of that class, or without one the direction's.
	ResetQuota bool `json:"reset_quota,omitempty"`
	// Force lets a change lock its caller out, or remove most subscribers. With no policy beside it, it asks for a reload.
	Force bool `json:"force,omitempty"`
}

// IsEmpty reports whether the request says nothing of policy.
func (r Request) IsEmpty() bool {
	return r.ConfigFile == "" && len(r.Values) == 0 && r.IngressRate == ""
}

// NamesFile reports whether carrying out the request would open a file.
func (r Request) NamesFile() bool {
	for key, value := range r.Values {
		if strings.EqualFold(key, "trace") && !strings.EqualFold(value, "default") {
			return true
		}
	}
	return r.ConfigFile != "" || r.Force && r.IsEmpty()
}
