package idemgrpc

import (
	"context"
	"net/http"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/pgidem/pgidem/contrib/internal/unary"
)

// heldMetadata is the handler's [grpc.ServerTransportStream]. The real one refuses metadata once
// the caller has left, and could not take it back from a response that does not count.
type heldMetadata struct {
	method string

	mu              sync.Mutex // a handler's goroutines may share the stream
	header, trailer http.Header
}

func (h *heldMetadata) Method() string { return h.method }

func (h *heldMetadata) SetHeader(md metadata.MD) error { return h.add(h.header, md) }

func (h *heldMetadata) SendHeader(md metadata.MD) error { return h.add(h.header, md) }

func (h *heldMetadata) SetTrailer(md metadata.MD) error { return h.add(h.trailer, md) }

func (h *heldMetadata) add(into http.Header, md metadata.MD) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	unary.Merge(into, md)
	return nil
}

// setMetadata ignores errors, which mean that the caller has left or that the header has.
func setMetadata(ctx context.Context, header, trailer http.Header) {
	_ = grpc.SetHeader(ctx, metadataOf(header))
	_ = grpc.SetTrailer(ctx, metadataOf(trailer))
}

func metadataOf(header http.Header) metadata.MD {
	md := make(metadata.MD, len(header))
	for name, values := range header {
		md.Append(name, values...)
	}
	return md
}
