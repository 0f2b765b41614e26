package controller

import (
	"maps"
	"slices"
	"strings"
)

// Usage follows a class whose quota gets another key, because its quota_name or its parent has changed. Each
// record lists the classes that last drew on it, so a restart with an edited file does what a reload does.

// unknownClass stands for those of a named record from a release that did not list them.
const unknownClass = "?"

// bequest is a copy of a record whose usage a quota takes over.
type bequest struct {
	Record
	id, key string
	holder  *Set
}

// findBequests returns what the quota of each key takes over. The accounts have their users, but no records yet.
func (s *Set) findBequests() map[string][]bequest {
	formerKeys := s.formerKeys()
	all := map[string][]bequest{}
	for key, classes := range s.keys {
		from := map[string]bool{key: true} // a record that a pool has yet to take
		for _, class := range classes {
			from[formerKeys[class]] = true
		}
		to := s.holder(key)
		for _, former := range slices.Sorted(maps.Keys(from)) {
			holder := s
			if r := s.state[former]; r != nil && r.KeptIn != "" {
				holder = s.holder(former)
			}
			// A class that changes between two quotas that both go on takes nothing along.
			bothGoOn := former != key && s.holder(former).accounts[former] != nil && to.state[key] != nil && !to.state[key].Replaced
			if r := holder.state[former]; r != nil && r != to.state[key] && !bothGoOn {
				all[key] = append(all[key], bequest{*r.clone(), recordID(holder.Name, former), former, holder})
			}
		}
	}
	return all
}

// formerKeys returns the key of the record that each class last drew on, under this path or another.
func (s *Set) formerKeys() map[string]string {
	keys, unknown := map[string]string{}, []string{}
	for key, r := range s.state {
		for _, class := range r.Classes {
			if keys[class] = key; class == unknownClass && s.keys[key] == nil {
				unknown = append(unknown, key)
			}
		}
	}
	gone, come := maps.Clone(keys), map[string]string{}
	for key, classes := range s.keys {
		for _, class := range classes {
			if delete(gone, class); keys[class] == "" {
				come[class] = key
			}
		}
	}
	goneByTail := byTail(gone)
	for tail, classes := range byTail(come) {
		if was := goneByTail[tail]; len(classes) == 1 && len(was) == 1 {
			keys[classes[0]] = gone[was[0]]
		}
	}
	maps.DeleteFunc(come, func(class, key string) bool { return keys[class] != "" || s.state[key] != nil })
	if len(unknown) == 1 && len(slices.Compact(slices.Sorted(maps.Values(come)))) == 1 {
		for class := range come {
			keys[class] = unknown[0]
		}
	}
	return keys
}

// byTail files "egress/lan/kid" under "egress/lan/kid" and "egress/kid". Any class may have a "default", so that alone says nothing.
func byTail(classes map[string]string) map[string][]string {
	tails := map[string][]string{}
	for class := range classes {
		direction, tail, more := strings.Cut(class, "/")
		for ; more && tail != "default"; _, tail, more = strings.Cut(tail, "/") {
			tails[direction+"/"+tail] = append(tails[direction+"/"+tail], class)
		}
	}
	return tails
}

// inherit adds a bequest to the usage. If the two have a past in common, the sum would count that twice, so the greater holds.
func (a *account) inherit(b bequest) {
	a.holder.catchUp(&b.Record, a.quota)
	b.regroup(*a.Scope)
	if a.Jump == nil {
		a.Jump = b.Jump
	}
	if b.Bytes == 0 {
		return
	}
	own, ours, theirs := recordID(a.holder.Name, a.key), a.Includes, slices.Concat(b.Includes, []string{b.id})
	switch {
	case !slices.ContainsFunc(theirs, func(id string) bool { return id == own || slices.Contains(ours, id) }):
		a.merge(b.Usage)
	case b.Bytes > a.Bytes:
		a.Usage = b.Usage
	}
	a.Includes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(ours, theirs))))
	a.holder.addresses += len(b.Addresses)
	a.holder.unsaved = true
}

// retire drops the record that a bequest came from, unless it is still in use. A pool's may yet be needed by another interface.
func (s *Set) retire(b bequest) {
	if r := b.holder.state[b.key]; r != nil && b.holder.accounts[b.key] == nil {
		r.Replaced, b.holder.unsaved = true, true
	}
	if s.accounts[b.key] == nil && (b.holder == s || s.keys[b.key] == nil) {
		delete(s.state, b.key)
		s.unsaved = true
	}
}

// noteClasses brings each record's Classes up to date. For a pool's quota the Set keeps only those.
func (s *Set) noteClasses() {
	drawing := map[string]bool{}
	for key, classes := range s.keys {
		if s.holder(key) != s && s.state[key] == nil {
			put(&s.state, key, &Record{At: s.believed.UTC(), KeptIn: s.pool.Name})
		}
		r := s.state[key]
		s.unsaved = s.unsaved || !slices.Equal(r.Classes, classes)
		r.Classes = classes
		for _, class := range classes {
			drawing[class] = true
		}
	}
	for key, r := range s.state {
		if s.keys[key] == nil {
			r.Classes = slices.DeleteFunc(slices.Clone(r.Classes), func(class string) bool { return drawing[class] || class == unknownClass })
		}
	}
}
