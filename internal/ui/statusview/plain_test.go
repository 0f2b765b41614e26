package statusview

import (
	"reflect"
	"strings"
	"testing"

	"sluice/internal/daemon/api"
)

// fill gives every text below v this value, and every pointer and list something to hold.
func fill(v reflect.Value, text string, depth int) {
	switch kind := v.Kind(); {
	case !v.CanSet() || depth == 0:
	case kind == reflect.String:
		v.SetString(text)
	case kind == reflect.Int:
		v.SetInt(1)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), text, depth)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), text, depth-1)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, text, depth)
		}
	}
}

func TestNoTextOfAStatusIsObeyed(t *testing.T) {
	statuses := make([]api.Status, 6)
	for i := range statuses {
		fill(reflect.ValueOf(&statuses[i]).Elem(), "\x1b[2J\u009b\u202e\r\n§", 4)
		statuses[i].Shaping = i%2 == 0
	}
	for _, page := range []string{Page(statuses), FullPage(statuses), HostsPage(statuses)} {
		if strings.ContainsAny(page, "\x1b\u009b\u202e\r") || !strings.Contains(page, `\x1b[2J`) {
			t.Errorf("the page is %q", page)
		}
	}
}
