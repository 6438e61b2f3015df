package typed

import (
	"fmt"

	"github.com/pgidem/pgidem/internal/engine"
)

// NewBatch checks a call of fn, and fingerprints the inputs of its n requests.
func NewBatch[F any](n int, request func(i int) Request, fn F) ([]engine.BatchRequest, error) {
	operation, err := nameOf(fn)
	if err != nil {
		return nil, err
	}
	if n > engine.MaxBatch {
		return nil, fmt.Errorf("pgidem: the batch has %d requests, and the limit is %d: split it", n, engine.MaxBatch)
	}
	batch := make([]engine.BatchRequest, n)
	for i := range batch {
		batch[i].Request, batch[i].Refusal = request(i).forEngine(engine.Do, operation)
	}
	return batch, nil
}
