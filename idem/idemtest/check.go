package idemtest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/pgidem/pgidem/internal/engine"
)

const (
	racers = 8
	// patience outlasts the default lease, after which an abandoned key must be free.
	patience = 45 * time.Second
)

// Options tell [Check] more about the handler. The zero value suits one that idemhttp wraps.
type Options struct {
	// Effects returns how many times the work has been done so far: the rows in a table, or the
	// charges at a fake provider. It is the only proof that the work ran once. Without it, Check
	// trusts the Idempotent-Replayed header, and requires that on every repeated answer.
	Effects func() int

	// Reset is called before each new key, for work that can succeed only once, such as
	// registering a name.
	Reset func()

	// ChangedBody is a valid body that asks for something else. By default Check alters one value
	// of the sample's.
	ChangedBody []byte

	// Header is the header that carries the key. Default: Idempotency-Key.
	Header string
}

// Check sends sample to handler under new keys, and returns an error that lists each way in which
// the handler is not idempotent:
//
//   - retry: a second request must get the first one's status, body, Content-Type, Location and ETag.
//   - changed body: the same key with another body must get a 4xx.
//   - race: of eight requests at once, each must get the one answer, or a 409.
//   - hang-up: when the client leaves, at five moments from the request to the reply, its retry
//     must succeed.
//   - crash: when the server dies between the work's end and the save of its result, the retry must
//     succeed. This finds writes that commit apart from the result, if Options.Effects counts them.
//     Work under AtMostOnce is spared, since it is meant to end in doubt.
//
// Each time the work must be done once. The sample must be a request that succeeds, credentials
// included; the handler sees the values of its context. Check calls the handler directly and does
// its work about nine times, so give it a test's database and providers.
func Check(handler http.Handler, sample *http.Request, opts Options) error {
	if handler == nil || sample == nil {
		return errors.New("idemtest: Check needs a handler and a sample request")
	}
	c := &checker{handler: handler, sample: sample, Options: opts}
	c.Header = cmp.Or(c.Header, "Idempotency-Key")
	if sample.Body != nil {
		var err error
		if c.body, err = io.ReadAll(sample.Body); err != nil {
			return fmt.Errorf("idemtest: reading the sample's body: %w", err)
		}
		sample.Body = io.NopCloser(bytes.NewReader(c.body))
	}
	if c.ChangedBody == nil {
		c.ChangedBody = changeBody(sample.Header.Get("Content-Type"), c.body)
	} else if bytes.Equal(c.ChangedBody, c.body) {
		return errors.New("idemtest: Options.ChangedBody is the sample's own body: change a value in it")
	}
	return c.run()
}

type checker struct {
	Options
	handler http.Handler
	sample  *http.Request
	body    []byte
}

func (c *checker) run() error {
	key := c.newKey()
	before, start := c.effects(), time.Now()
	first, saves := c.sendAndCrash(key, math.MaxInt64)
	took := time.Since(start)
	if !first.succeeded() {
		return fmt.Errorf("idemtest: the sample must be a request that succeeds, but it got %v", first)
	}
	if done := c.effects() - before; c.Effects != nil && done != 1 {
		return fmt.Errorf("idemtest: Options.Effects must grow by 1 with the sample request, but it grew by %d", done)
	}

	err := errors.Join(
		finding("retry", c.retry(key, first)),
		finding("changed body", c.change(key)),
		finding("race", c.race()),
		finding("hang-up", c.hangUps(took)),
		finding("crash", c.crashes(saves)),
	)
	if err != nil {
		return fmt.Errorf("idemtest: %s %s is not idempotent:\n%w", c.sample.Method, c.sample.URL.EscapedPath(), err)
	}
	return nil
}

func finding(probe string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("- %s: %w", probe, err)
}

func (c *checker) retry(key string, first answer) error {
	before := c.effects()
	second := c.send(key, c.body, stay)
	if c.effects() != before {
		return errors.New("the work was done again")
	}
	return c.oneAnswer([]answer{first, second})
}

func (c *checker) change(key string) error {
	before := c.effects()
	got := c.send(key, c.ChangedBody, stay)
	switch {
	case c.effects() != before:
		return errors.New("the work was done again under the same key")
	case got.status < http.StatusBadRequest || got.status >= http.StatusInternalServerError:
		return fmt.Errorf("the key was not refused with a 4xx, but got %v", got)
	}
	return nil
}

func (c *checker) race() error {
	key := c.newKey()
	before := c.effects()
	start, results := make(chan struct{}), make([]answer, racers)
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() {
			<-start
			results[i] = c.send(key, c.body, stay)
		})
	}
	close(start)
	wg.Wait()

	var answers []answer
	for _, got := range results {
		switch {
		case got.succeeded():
			answers = append(answers, got)
		case got.status != http.StatusConflict:
			return fmt.Errorf("one of %d requests got %v", racers, got)
		}
	}
	if len(answers) == 0 {
		return fmt.Errorf("all %d requests got a 409; if the work can succeed only once, set Options.Reset", racers)
	}
	return cmp.Or(c.doneOnce(before), c.oneAnswer(answers))
}

// hangUps spreads its moments over the time that the first request took, since it cannot see
// when the work happens.
func (c *checker) hangUps(took time.Duration) error {
	for _, after := range []time.Duration{0, took / 4, took / 2, took * 3 / 4, atReply} {
		key := c.newKey()
		before := c.effects()
		unheard := c.send(key, c.body, after)
		retried := c.sendUntilFree(key)
		if err := c.doneOnce(before); err != nil {
			return err
		}
		if !retried.succeeded() {
			return fmt.Errorf("the retry got %v", retried)
		}
		if unheard.succeeded() && after == atReply {
			return c.oneAnswer([]answer{unheard, retried})
		}
	}
	return nil
}

// crashes cuts a request before each of the results that it saves. Behind the middleware there is one.
func (c *checker) crashes(saves int64) error {
	for survived := range saves {
		key := c.newKey()
		before := c.effects()
		c.sendAndCrash(key, survived)
		retried := c.sendUntilFree(key)
		if err := c.doneOnce(before); err != nil {
			return fmt.Errorf("%w when the server died before the save: write in WithTx or JoinTx, and give outside calls a DownstreamKey", err)
		}
		if !retried.succeeded() {
			return fmt.Errorf("the retry got %v", retried)
		}
	}
	return nil
}

// sendAndCrash lets the request save survived results, and cuts it short before the next. It also
// returns how many saves the request tried.
func (c *checker) sendAndCrash(key string, survived int64) (_ answer, saves int64) {
	var reached atomic.Int64
	crashing := *c
	crashing.sample = c.sample.WithContext(engine.CutSaves(c.sample.Context(), func() bool { return reached.Add(1) > survived }))
	got := crashing.send(key, c.body, stay)
	return got, reached.Load()
}

// sendUntilFree waits for a handler that is still at work behind a timeout middleware.
func (c *checker) sendUntilFree(key string) answer {
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		got := c.send(key, c.body, stay)
		if got.status != http.StatusConflict || got.replayed() || time.Now().After(deadline) {
			return got
		}
	}
}

// oneAnswer requires that the answers for one key agree, and that one at most is a first answer.
func (c *checker) oneAnswer(answers []answer) error {
	fresh := 0
	for _, got := range answers {
		if err := answers[0].compare(got); err != nil {
			return err
		}
		if !got.replayed() {
			fresh++
		}
	}
	if c.Effects == nil && fresh > 1 {
		return fmt.Errorf("%d answers lack Idempotent-Replayed: true, so the work seems to have been repeated; if it was not, set Options.Effects", fresh)
	}
	return nil
}

func (c *checker) doneOnce(before int) error {
	if done := c.effects() - before; c.Effects != nil && done != 1 {
		return fmt.Errorf("the work was done %d times", done)
	}
	return nil
}

func (c *checker) effects() int {
	if c.Effects == nil {
		return 0
	}
	return c.Effects()
}

func (c *checker) newKey() string {
	if c.Reset != nil {
		c.Reset()
	}
	return uuid.NewString()
}
