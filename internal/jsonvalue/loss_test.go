package jsonvalue_test

import (
	"encoding/json"
	"math/big"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgidem/pgidem/internal/jsonvalue"
)

type (
	session struct {
		ID     string
		Secret string `json:"-"`
		token  string
	}
	shadowing struct {
		Left
		ID int
	}
	shouted string
)

func (s shouted) MarshalText() ([]byte, error) { return []byte(strings.ToUpper(string(s))), nil }

func TestLossNamesTheField(t *testing.T) {
	for want, value := range map[string]any{
		"the int in an interface comes back as float64":             new(any(1)),
		"the jsonvalue_test.Left in an interface comes back as map": new(any(Left{1})),
		"the []string in an interface comes back as []interface":    new(any([]string{"a"})),
		"the time.Time in an interface comes back as string":        new(any(time.Now())),
		"the float64 in an interface comes back as json.Number":     new(any(1e20)),
		"the json.Number in an interface comes back as float64":     new(any(json.Number("1"))),
		"the *int in it comes back as nil":                          new(any((*int)(nil))),
		"the []int in it comes back as nil":                         new(new([]int)),
		"[][1]: the int64":                                          &map[string]any{"a": []any{"b", int64(1)}},
		"session.token: it is unexported":                           &session{token: "t"},
		"session.Secret: it is tagged":                              &session{Secret: "s"},
		"session[][1].token: it is unexported":                      &map[int][]*session{1: {{}, {token: "t"}}},
		".session.token: it is unexported":                          &struct{ session }{session{token: "t"}},
		"shadowing.Left.ID: JSON does not bring":                    &shadowing{Left{1}, 2},
		"shouted[0]: JSON does not bring":                           &[]shouted{"a"},
		"cannot hold a chan":                                        new(any(make(chan int))),
	} {
		if got := jsonvalue.Loss(value); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestNoLoss(t *testing.T) {
	type guarded struct {
		mu   sync.Mutex
		At   time.Time
		Big  *big.Int
		Tags []string `json:",omitempty"`
		Any  any
		hidden
	}
	locked := &guarded{At: time.Now(), Big: big.NewInt(1), Tags: []string{}, Any: "a", hidden: hidden{1}}
	locked.mu.Lock()
	defer locked.mu.Unlock()
	for _, value := range []any{
		new(any), new(any(1.5)), new(any(json.Number("9007199254740993"))),
		&map[string]any{"a": []any{nil, true, "b", map[string]any{}}},
		&session{ID: "a"}, new((*session)(nil)), &shadowing{ID: 2}, &[]shouted{"A"}, locked,
	} {
		if got := jsonvalue.Loss(value); got != "" {
			t.Errorf("%T: %s", value, got)
		}
	}
}

func TestLossDoesNotEncodeATypeThatCanLoseNothing(t *testing.T) {
	value := &struct {
		Left
		At      time.Time
		Charges map[string][]*charge
		List    node
	}{}
	if n := testing.AllocsPerRun(10, func() { jsonvalue.Loss(value) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
