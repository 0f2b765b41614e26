package metrics

import "sluice/internal/daemon/api"

func ofQuota(name, help string, put func(*page, *api.Quota)) family {
	return ofSettings(name, help, func(p *page, s *settings) {
		if s.quota != nil {
			put(p, s.quota)
		}
	})
}

var quotaFamilies = []family{
	ofInterface("quota_warnings", "Reasons why what quotas have used may be wrong; status gives them.", func(p *page, s *api.Status) {
		p.put(float64(len(s.QuotaWarnings)))
	}),
	ofQuota("quota_bytes", "The size of a quota, or of each address's.", func(p *page, q *api.Quota) { p.put(float64(q.Bytes)) }),
	ofQuota("quota_used_bytes", "What has been sent since the quota renewed.", func(p *page, q *api.Quota) { p.put(float64(q.UsedBytes)) }),
	ofQuota("quota_renewal_timestamp_seconds", "When the quota next renews.", func(p *page, q *api.Quota) { p.put(float64(q.Renews.Unix())) }),
	ofQuota("quota_addresses_used_up", "Addresses that have used up their own quota.", func(p *page, q *api.Quota) {
		if q.Each != nil {
			p.put(float64(q.Each.UsedUp))
		}
	}),
}
