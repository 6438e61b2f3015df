package histories

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgidem/pgidem/internal/testkit"
	"github.com/pgidem/pgidem/test/faults/histories/checker"
)

var (
	whole   = flag.Bool("whole", false, "search every history, and not a sample")
	percent = flag.Int("percent", 1, "how large a sample to take")
	seed    = flag.Uint64("seed", 1, "which sample to take")
	only    = flag.String("only", "", "search every plan whose name matches this regular expression")
)

// inEverySample has the plans that once broke a promise.
var inEverySample = regexp.MustCompile(strings.Join([]string{
	"^(AtMostOnce|AtMostOnce after a refusal|AtMostOnce of an expired key)/.*/late request/(leaves|is cut off)/nothing",
	"^AtMostOnce/trip 0/late request/leaves/retry$",
	"^takeover/.*/late request/stays/nothing",
	"^(DoTx|DoBatchTx|WithTx|steps)/.*/lost reply/stalls and stays/takeover and delete",
	"^takeover/.*/lost request/stays/failed takeover and prune",
	"^(Await|the completer of a stored key)/trip [0-2]/lost .*/(stalls and stays|is cut off)/cancel and retry$",
	"^Cancel/trip 0/lost reply/stalls and stays/retry$",
}, "|"))

// Histories spend part of their time waiting for locks, so more run at once than there are cores.
const atOnce = 8

func TestMain(m *testing.M) { testkit.Main(m) }

func TestEveryHistoryKeepsThePromises(t *testing.T) {
	w, chosen := newWorld(t), regexp.MustCompile(*only)
	var planned, histories int
	for i, e := range entries {
		t.Run(e.name, func(t *testing.T) {
			s := &search{world: w, sampled: !*whole && *only == ""}
			random := rand.New(rand.NewPCG(*seed, uint64(i)))
			plans := slices.DeleteFunc(s.plans(t, e), func(p plan) bool {
				if s.sampled {
					return random.IntN(100) >= *percent && !inEverySample.MatchString(p.String())
				}
				return !chosen.MatchString(p.String())
			})
			planned += len(plans)
			s.run(plans)
			histories += s.histories
			t.Logf("%d histories", s.histories)
			for _, kind := range slices.Sorted(maps.Keys(s.findings)) {
				f := s.findings[kind]
				t.Errorf("%s, in %d histories. The shortest is\n%s\n%v\n%s", kind, f.count, f.shortest.plan, f.violations, f.shortest.transcript())
			}
		})
	}
	fmt.Printf("searched %d histories\n", histories)
	if planned == 0 && *only != "" {
		t.Errorf("-only %q matches no plan", *only)
	}
}

// A takeover that is sent again must know its own token. If that is all it checks, the first send
// can arrive after the save, and set the key running again.
func TestTheSearchFindsATakeoverThatArrivesAfterItsSave(t *testing.T) {
	ownToken := regexp.MustCompile(`(OR \(token = \$\d+::bigint) AND status = 'running'`)
	s := &search{world: newWorld(t)}
	s.backends.rewrite = func(sql string) string {
		if !strings.HasPrefix(sql, "-- name: ResumeKey ") {
			return sql
		}
		if !ownToken.MatchString(sql) {
			t.Errorf("the check that this test takes out is not in:\n%s", sql)
		}
		return ownToken.ReplaceAllString(sql, "$1")
	}
	takeover := entries[slices.IndexFunc(entries, func(e *entry) bool { return e.name == "takeover" })]
	s.run(slices.DeleteFunc(s.plans(t, takeover), func(p plan) bool { return !strings.HasSuffix(p.String(), "/stays/nothing") }))

	for _, f := range s.findings {
		if slices.ContainsFunc(f.violations, func(v checker.Violation) bool { return v.Rule == checker.Once && strings.HasPrefix(v.Detail, "order") }) {
			return
		}
	}
	t.Errorf("none of %d histories commits the order twice", s.histories)
}

type search struct {
	*world
	// sampled lets a late request arrive last and at one other moment, and not at each.
	sampled bool

	mu        sync.Mutex // guards the fields below
	histories int
	findings  map[string]*finding // by round trip and rule
}

type finding struct {
	count      int
	shortest   *history
	violations []checker.Violation
}

// plans plays an entry without a fault, to learn its round trips.
func (s *search) plans(t *testing.T, e *entry) []plan {
	h := s.play(plan{entry: e, trip: -1, caller: callers[0]})
	if len(h.trips) == 0 {
		t.Fatalf("%s makes no round trip:\n%s", e.name, h.transcript())
	}
	return e.plans(h.trips)
}

func (s *search) run(plans []plan) {
	var workers errgroup.Group
	workers.SetLimit(atOnce)
	for i, p := range plans {
		workers.Go(func() error {
			later := s.play(p).later
			first, last := 1, later
			if p.commitsNothing { // so its locks are all there is to it, and they have lasted longest
				return nil
			}
			if s.sampled && later > 0 && !inEverySample.MatchString(p.String()) {
				first += rand.New(rand.NewPCG(*seed, uint64(i))).IntN(later)
				last = first
			}
			for p.arrivesAfter = first; p.arrivesAfter <= last; p.arrivesAfter++ {
				s.play(p)
			}
			return nil
		})
	}
	_ = workers.Wait()
}

func (s *search) play(p plan) *history {
	h, violations := s.world.play(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.histories++
	if len(violations) == 0 {
		return h
	}
	kind := fmt.Sprintf("trip %d breaks %q", p.trip, violations[0].Rule)
	if s.findings == nil {
		s.findings = map[string]*finding{}
	}
	f := s.findings[kind]
	if f == nil {
		f = &finding{}
		s.findings[kind] = f
	}
	if f.count++; f.shortest == nil || len(h.events) < len(f.shortest.events) {
		f.shortest, f.violations = h, violations
	}
	return h
}
