package unary

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pgidem/pgidem/idem/idemhttp"
)

// An Answer takes the place of the handler's reply: it is a replay or a refusal.
type Answer struct {
	Reply
	RetryAfter time.Duration // zero if a retry would not help
	ScopeErr   error         // why the call was refused, if Config.Scope did it
}

// Pushback returns an error's grpc-retry-pushback-ms, which tells a gRPC client's retry policy how
// long to wait, or to stop.
func (a *Answer) Pushback() string {
	if a.RetryAfter == 0 {
		return "-1"
	}
	return strconv.FormatInt(a.RetryAfter.Milliseconds(), 10)
}

// A capture is the middleware's client. It keeps only what the middleware says by itself, because
// the adapter still has the handler's own reply.
type capture struct {
	exchange *exchange
	header   http.Header
	head     http.Header // header as it was sent, and nil if the handler's reply stands
	status   int
	body     []byte
}

func (c *capture) Header() http.Header { return c.header }

func (c *capture) WriteHeader(status int) {
	if c.status = status; !c.exchange.returned || isProblem(c.header) {
		c.head = c.header.Clone()
	}
}

func (c *capture) Write(p []byte) (int, error) {
	if c.head != nil {
		c.body = append(c.body, p...)
	}
	return len(p), nil
}

func isProblem(header http.Header) bool {
	return header.Get("Content-Type") == "application/problem+json"
}

func (c *capture) answer() *Answer {
	if c.head == nil {
		return nil
	}
	var answer *Answer
	if isProblem(c.head) {
		answer = c.problem()
	} else {
		answer = c.replay()
	}
	if c.head.Get(idemhttp.ReplayedHeader) != "" {
		// An error's metadata is its trailer.
		marked := answer.Header
		if answer.Error != nil {
			marked = answer.Trailer
		}
		marked.Set(idemhttp.ReplayedHeader, "true")
	}
	return answer
}

func (c *capture) problem() *Answer {
	var document struct {
		Code   idemhttp.Code `json:"code"`
		Detail string        `json:"detail"`
	}
	if err := json.Unmarshal(c.body, &document); err != nil {
		return unreadable(err)
	}
	seconds, _ := strconv.Atoi(c.head.Get("Retry-After"))
	answer := refusal(c.status, document.Code, time.Duration(seconds)*time.Second, document.Detail)
	answer.ScopeErr = c.exchange.scopeErr
	return answer
}

func (c *capture) replay() *Answer {
	reply, err := decodeReply(c.status, c.head.Get("Content-Type"), c.body)
	if err != nil {
		return unreadable(err)
	}
	reply.Header, reply.Trailer = c.head.Clone(), http.Header{}
	for _, name := range []string{"Content-Type", "Trailer", "X-Should-Retry", "Stripe-Should-Retry", idemhttp.ReplayedHeader} {
		reply.Header.Del(name)
	}
	for name, values := range c.header {
		if name, ok := strings.CutPrefix(name, http.TrailerPrefix); ok {
			reply.Trailer[name] = values
		}
	}
	return &Answer{Reply: reply}
}

func unreadable(cause error) *Answer {
	return refusal(http.StatusInternalServerError, idemhttp.CodeUnreadable, 0,
		"What was saved for this idempotency key cannot be read ("+cause.Error()+"), and the request will not run again. Ask the service's operator.")
}

// refusal words one of the middleware's problems as an RPC error.
func refusal(statusCode int, reason idemhttp.Code, retryAfter time.Duration, detail string) *Answer {
	details := []proto.Message{&errdetails.ErrorInfo{Domain: "pgidem", Reason: strings.ToUpper(string(reason))}}
	if retryAfter > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(retryAfter)})
	}
	failure := &status.Status{Code: int32(codeOfProblem(statusCode, retryAfter > 0)), Message: detail}
	for _, detail := range details {
		if packed, err := anypb.New(detail); err == nil {
			failure.Details = append(failure.Details, packed)
		}
	}
	return &Answer{Reply: Reply{Error: failure, Header: http.Header{}, Trailer: http.Header{}}, RetryAfter: retryAfter}
}

func codeOfProblem(statusCode int, transient bool) code.Code {
	switch statusCode {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return code.Code_INVALID_ARGUMENT
	case http.StatusUnauthorized:
		return code.Code_UNAUTHENTICATED
	case http.StatusConflict:
		if transient {
			return code.Code_ABORTED
		}
		return code.Code_FAILED_PRECONDITION
	case http.StatusGone:
		return code.Code_ALREADY_EXISTS
	case http.StatusServiceUnavailable:
		return code.Code_UNAVAILABLE
	default:
		return code.Code_INTERNAL
	}
}
