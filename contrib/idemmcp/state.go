package idemmcp

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

const (
	stateFormat   = 1
	stateKeyBytes = 32
	timeBytes     = 8
)

var errBadState = errors.New("idemmcp: the request state was altered, belongs to another caller, tool or arguments, or was sealed with a key that is not in Config.StateKeys")

// A question is what the server remembers while the user decides. The client carries it.
type question struct {
	intentID string
	askedAt  time.Time
}

// A subject is what a question is about. Its state opens for no other.
type subject struct {
	scope, tool string
	arguments   []byte
}

func (s subject) bytes() []byte {
	b := []byte{stateFormat}
	for _, part := range []string{"pgidem request state", s.scope, s.tool, string(s.arguments)} {
		b = append(binary.BigEndian.AppendUint64(b, uint64(len(part))), part...)
	}
	return b
}

// A sealer turns questions into request states: in base64, a format byte and then the time in
// Unix milliseconds and the intent's ID under AES-256-GCM.
type sealer []cipher.AEAD

func newSealer(keys [][]byte) (sealer, error) {
	s := make(sealer, len(keys))
	for i, key := range keys {
		if len(key) != stateKeyBytes {
			return nil, fmt.Errorf("Config.StateKeys[%d] has %d bytes, and needs %d: decode it if it is hex or base64", i, len(key), stateKeyBytes)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		if s[i], err = cipher.NewGCMWithRandomNonce(block); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s sealer) seal(q question, about subject) string {
	plain := append(binary.BigEndian.AppendUint64(nil, uint64(q.askedAt.UnixMilli())), q.intentID...)
	return base64.RawURLEncoding.EncodeToString(s[0].Seal([]byte{stateFormat}, nil, plain, about.bytes()))
}

func (s sealer) open(state string, about subject) (question, error) {
	sealed, err := base64.RawURLEncoding.DecodeString(state)
	if err != nil || len(sealed) == 0 || sealed[0] != stateFormat {
		return question{}, errBadState
	}
	for _, key := range s {
		if plain, err := key.Open(nil, nil, sealed[1:], about.bytes()); err == nil {
			askedAt := time.UnixMilli(int64(binary.BigEndian.Uint64(plain))) //nolint:gosec // seal wrote an int64
			return question{intentID: string(plain[timeBytes:]), askedAt: askedAt}, nil
		}
	}
	return question{}, errBadState
}
