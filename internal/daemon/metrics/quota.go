package metrics

import "sluice/internal/daemon/control"

var (
	quotaWarnings = define("quota_warnings", "Reasons why what quotas have used may be wrong; status gives them.")

	quotaBytes           = define("quota_bytes", "The size of a quota, or of each address's.", "direction", "class")
	quotaUsedBytes       = define("quota_used_bytes", "What has been sent since the quota renewed.", "direction", "class")
	quotaRenews          = define("quota_renewal_timestamp_seconds", "When the quota next renews.", "direction", "class")
	quotaAddressesUsedUp = define("quota_addresses_used_up", "Addresses that have used up their own quota.", "direction", "class")
)

func (s scope) putQuota(q *control.Quota) {
	if q == nil {
		return
	}
	s.put(quotaBytes, float64(q.Bytes))
	s.put(quotaUsedBytes, float64(q.UsedBytes))
	s.put(quotaRenews, float64(q.Renews.Unix()))
	if q.Each != nil {
		s.put(quotaAddressesUsedUp, float64(q.Each.UsedUp))
	}
}
