package settings

// Request is the policy part of a command line.
type Request struct {
	ConfigFile  string            `json:"config,omitempty"`
	Direction   string            `json:"direction,omitempty"`
	Values      map[string]string `json:"values,omitempty"` // by key; they override the file's
	IngressRate string            `json:"ingress_rate,omitempty"`

	AllowUnknownUsers bool `json:"-"` // as in policy.Config
}

// IsEmpty reports whether the request says nothing of policy.
func (r Request) IsEmpty() bool {
	return r.ConfigFile == "" && len(r.Values) == 0 && r.IngressRate == ""
}
