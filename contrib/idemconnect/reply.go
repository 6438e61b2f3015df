package idemconnect

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pgidem/pgidem/contrib/internal/unary"
)

// replyOf returns a handler's outcome as its caller sees it. header and trailer are what the
// handler set through its context.
func replyOf(response connect.AnyResponse, err error, header, trailer http.Header) unary.Reply {
	reply := unary.Reply{Header: header, Trailer: trailer}
	if err == nil {
		reply.Message = response.Any()
		unary.Merge(header, response.Header())
		unary.Merge(trailer, response.Trailer())
		return reply
	}

	failure, ok := errors.AsType[*connect.Error](err)
	if !ok {
		failure = connect.NewError(codeOfPlain(err), err)
	}
	reply.Error = &status.Status{Code: int32(failure.Code()), Message: failure.Message()}
	for _, detail := range failure.Details() {
		reply.Error.Details = append(reply.Error.Details, &anypb.Any{TypeUrl: "type.googleapis.com/" + detail.Type(), Value: detail.Bytes()})
	}
	if !connect.IsWireError(failure) { // Connect does not pass on another server's metadata
		unary.Merge(trailer, failure.Meta())
	}
	return reply
}

// codeOfPlain returns the code that Connect gives an error that has none.
func codeOfPlain(err error) connect.Code {
	switch {
	case errors.Is(err, context.Canceled):
		return connect.CodeCanceled
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return connect.CodeDeadlineExceeded
	default:
		return connect.CodeUnknown
	}
}

func errorOf(saved *status.Status) *connect.Error {
	failure := connect.NewError(connect.Code(saved.GetCode()), errors.New(saved.GetMessage()))
	for _, packed := range saved.GetDetails() {
		if detail, err := connect.NewErrorDetail(packed); err == nil { // an Any is taken as it is
			failure.AddDetail(detail)
		}
	}
	return failure
}

// A watched header is shared by the handler and by earlier interceptors, whose values are not saved.
type watched struct{ now, before http.Header }

func watch(header http.Header) watched { return watched{now: header, before: header.Clone()} }

func (w watched) added() http.Header {
	added := http.Header{}
	for name, values := range w.now {
		if given := w.before[name]; len(given) <= len(values) && slices.Equal(given, values[:len(given)]) {
			values = values[len(given):]
		}
		if len(values) > 0 {
			added[name] = slices.Clone(values)
		}
	}
	return added
}

func (w watched) undo() {
	clear(w.now)
	maps.Copy(w.now, w.before)
}
