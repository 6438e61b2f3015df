package jsonvalue_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/pgidem/pgidem/internal/jsonvalue"
)

type (
	charge struct {
		ID    string `json:"id"`
		Cents int    `json:"cents"`
	}
	// history counts how often it was decoded into.
	history struct{ Seen []string }
)

func (h *history) UnmarshalJSON(data []byte) error {
	h.Seen = append(h.Seen, string(data))
	return nil
}

func TestDecodeRefusesAnObjectThatIsNotRead(t *testing.T) {
	const renamed = `{"charge_id":"ch_1","amount":2000}`
	for _, test := range []struct {
		saved  string
		target any
		want   string
	}{
		{renamed, new(charge), "jsonvalue_test.charge: it reads no member"},
		{renamed, new(**charge), "charge: it reads no member"},
		{renamed, new(struct{ charge }), "it reads no member"},
		{`[{"id":"a"},` + renamed + `]`, new([]*charge), "charge[1]: it reads"},
		{`[` + renamed + `]`, new([2]charge), "charge[0]: it reads"},
		{`{"secret":` + renamed + `}`, new(map[string]charge), "charge[]: it reads"},
		{`{"N":1,"PAID":` + renamed + `}`, new(struct {
			N    int
			Paid *charge
		}), ".Paid: it reads"},
		{`{"charge":{"id":"a"}}`, new(struct{ charge }), "it reads no member"},
		{`{"Response":1,"cache":2}`, new(struct {
			Meta
			N     int
			cache int
		}), "it reads no member"},
		{`{"ID":"a"}`, new(struct {
			ID string `json:"charge_id"`
		}), "it reads no member"},
		{`{"dropped":1,"cents":"many"}`, new(charge), "cannot unmarshal"},
		{`{"id":"a"} 1`, new(charge), "after the JSON"},
		{`{}`, charge{}, "non-pointer"},
	} {
		wantError(t, jsonvalue.Decode([]byte(test.saved), test.target), test.want)
	}
}

func TestDecodeTakesWhatADeployMayChange(t *testing.T) {
	type twins struct {
		Ab charge
		AB struct{ N int }
	}
	type mixed struct {
		Own  history
		Any  any
		Raw  json.RawMessage
		At   time.Time
		None struct{}
	}
	for saved, want := range map[string]any{
		`{"id":"a","cents":1}`:                 charge{"a", 1},
		`{"id":"a"}`:                           charge{ID: "a"},
		`{"id":"a","dropped":{"x":1}}`:         charge{ID: "a"},
		`{"ID":"a","dropped":1}`:               charge{ID: "a"},
		`{"cents":0,"dropped":1}`:              charge{},
		`{"id":"b","dropped":1}`:               struct{ charge }{charge{ID: "b"}},
		`{}`:                                   charge{},
		`null`:                                 (*charge)(nil),
		`{"x":1}`:                              struct{}{},
		`{"x":2}`:                              Meta{},
		`[{"id":"a"},{"x":1}]`:                 [1]charge{{ID: "a"}},
		`[{"id":"a","x":1},{},null]`:           []charge{{ID: "a"}, {}, {}},
		`{"ab":{"id":"a"},"AB":{"N":1},"x":1}`: twins{charge{ID: "a"}, struct{ N int }{1}},
		`{"Own":{"x":1},"Any":{"x":1},"Raw":{"x":1},"None":{"x":1},"x":1}`: mixed{
			Own: history{[]string{`{"x":1}`}}, Any: map[string]any{"x": 1.0}, Raw: []byte(`{"x":1}`),
		},
	} {
		target := reflect.New(reflect.TypeOf(want))
		if err := jsonvalue.Decode([]byte(saved), target.Interface()); err != nil {
			t.Errorf("%s: %v", saved, err)
		} else if got := target.Elem().Interface(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, want %#v", saved, got, want)
		}
	}
}
