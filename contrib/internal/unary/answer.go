package unary

import (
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
	RetryAfter time.Duration // in whole seconds, and zero if a retry would not help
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

func (a *Answer) markReplayed() *Answer {
	marked := a.Header
	if a.Error != nil { // whose metadata is its trailer
		marked = a.Trailer
	}
	marked.Set(idemhttp.ReplayedHeader, "true")
	return a
}

func replay(saved *idemhttp.Response) *Answer {
	reply, err := decodeReply(saved)
	if err != nil {
		return refusal(&idemhttp.Problem{
			Status: http.StatusInternalServerError, Code: idemhttp.CodeUnreadable,
			Detail: "What was saved for this idempotency key cannot be read (" + err.Error() + "), and the request will not run again. Ask the service's operator.",
		}).markReplayed()
	}
	return (&Answer{Reply: reply}).markReplayed()
}

// refusal words one of the guard's problems as an RPC error.
func refusal(p *idemhttp.Problem) *Answer {
	answer := &Answer{Reply: Reply{
		Error:  &status.Status{Code: int32(codeOfProblem(p)), Message: p.Detail},
		Header: http.Header{}, Trailer: http.Header{},
	}}
	details := []proto.Message{&errdetails.ErrorInfo{Domain: "pgidem", Reason: strings.ToUpper(string(p.Code))}}
	if p.RetryAfter > 0 {
		answer.RetryAfter = (p.RetryAfter + time.Second - 1).Truncate(time.Second)
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(answer.RetryAfter)})
	}
	for _, detail := range details {
		if packed, err := anypb.New(detail); err == nil {
			answer.Error.Details = append(answer.Error.Details, packed)
		}
	}
	if p.Code == idemhttp.CodeResponseTooLarge {
		answer.markReplayed()
	}
	return answer
}

func codeOfProblem(p *idemhttp.Problem) code.Code {
	switch p.Status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return code.Code_INVALID_ARGUMENT
	case http.StatusUnauthorized:
		return code.Code_UNAUTHENTICATED
	case http.StatusConflict:
		if p.RetryAfter > 0 {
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
