package metrics

import "sluice/internal/daemon/api"

func ofBudget(name, help string, put func(p *page, b *api.Budget, budgetLabel string)) family {
	return ofSettings(name, help, func(p *page, s *settings) {
		if s.budget != nil {
			put(p, s.budget, label("budget", s.budget.Name))
		}
	})
}

func ofBudgetRates(name, help string, perSecond func(api.Rate) float64) family {
	return ofBudget(name, help, func(p *page, b *api.Budget, named string) {
		if perSecond(b.Rate) > 0 {
			p.put(perSecond(b.Share), named, `kind="share"`)
			p.put(perSecond(b.Rate), named, `kind="rate"`)
			p.put(perSecond(b.Fallback), named, `kind="fallback"`)
		}
	})
}

var budgetFamilies = []family{
	ofBudget("budget_leased", "1 while a class holds a lease from the budget's server; status says why it does not.", func(p *page, b *api.Budget, named string) {
		p.put(oneIf(b.State == api.BudgetLeased), named)
	}),
	ofBudgetRates("budget_bytes_per_second", "A class's share of a budget in bits or bytes, the whole rate, and the fallback.", func(r api.Rate) float64 { return r.BitsPerSecond / 8 }),
	ofBudgetRates("budget_packets_per_second", "A class's share of a budget in packets, the whole rate, and the fallback.", func(r api.Rate) float64 { return r.PacketsPerSecond }),
	ofBudget("budget_members", "The members of a budget, on all machines, as of the last lease.", func(p *page, b *api.Budget, named string) {
		p.put(float64(b.Members), named)
	}),
	ofBudget("budget_disagreement", "1 while the members of a budget name different rates.", func(p *page, b *api.Budget, named string) {
		p.put(oneIf(b.HighestRate != nil), named)
	}),
}
