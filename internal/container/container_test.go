package container

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

type element struct {
	link  Link[element]
	slot  Slot[element]
	entry Entry[element]
	key   int64
}

// The three containers hold the same elements, and must agree with a slice of them.
func TestContainersAgreeWithASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			list  List[element]
			heap  Heap[element]
			table Table[element]
			model []*element
			added uint64
		)
		// Keys lie on both sides of the point where they wrap around.
		const base = 1<<63 - 50
		setKey := func(e *element) {
			e.key = rapid.Int64Range(0, 100).Draw(t, "key")
			heap.Set(&e.slot, base+e.key)
		}
		pick := func() int {
			if len(model) == 0 {
				t.Skip()
			}
			return rapid.IntRange(0, len(model)-1).Draw(t, "index")
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for range rapid.IntRange(1, 60).Draw(t, "count") {
					e := new(element)
					e.link.Owner, e.slot.Owner, e.entry.Owner = e, e, e
					added++
					list.PushBack(&e.link)
					table.Add(&e.entry, added)
					setKey(e)
					model = append(model, e)
				}
			},
			"move": func(*rapid.T) {
				i := pick()
				e := model[i]
				list.MoveToBack(&e.link)
				setKey(e)
				model = append(slices.Delete(model, i, i+1), e)
			},
			"remove": func(t *rapid.T) {
				i := pick()
				e := model[i]
				list.Remove(&e.link)
				heap.Remove(&e.slot)
				table.Remove(&e.entry)
				if model = slices.Delete(model, i, i+1); e.slot.Held() || table.Find(e.entry.Key()) != nil {
					t.Fatal("a removed element is still there")
				}
			},
			"": func(t *rapid.T) {
				if !slices.Equal(slices.Collect(list.All), model) || heap.Len() != len(model) || table.Len() != len(model) {
					t.Fatal("the contents differ")
				}
				for _, e := range model {
					if top, _ := heap.Top(); top.key > e.key || table.Find(e.entry.Key()) != e {
						t.Fatalf("key %d is on top of %d, or the table has lost it", top.key, e.key)
					}
				}
			},
		})
	})
}
