package idemhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// tolerance is how far a signed timestamp may be from the local clock, either way.
const tolerance = 5 * time.Minute

// keys are an endpoint's HMAC-SHA256 keys: more than one while its secret is being rotated.
type keys [][]byte

// newKeys drops the white space that a secret picks up in a file. No error quotes a secret.
func newKeys(sender string, secrets []string, decode func(secret string) ([]byte, error)) (keys, error) {
	if len(secrets) == 0 {
		return nil, fmt.Errorf("pgidem: idemhook.%s needs the endpoint's signing secret", sender)
	}
	all := make(keys, len(secrets))
	for i, secret := range secrets {
		key, err := decode(strings.TrimSpace(secret))
		if err != nil {
			return nil, fmt.Errorf("pgidem: idemhook.%s: secret %d %w", sender, i+1, err)
		}
		if len(key) == 0 {
			return nil, fmt.Errorf("pgidem: idemhook.%s: secret %d is empty, so anyone could sign: check the variable that it comes from", sender, i+1)
		}
		all[i] = key
	}
	return all, nil
}

func verbatim(secret string) ([]byte, error) { return []byte(secret), nil }

func sign(key []byte, prefix string, body []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(prefix))
	mac.Write(body)
	return mac.Sum(nil)
}

// check accepts prefix and body if any of the header's signatures was made with any of the keys.
func (k keys) check(header string, signatures []string, decode func(string) ([]byte, error), prefix string, body []byte) error {
	if len(signatures) == 0 {
		return refuse(http.StatusUnauthorized, "the %s header holds no signature: give the sender a signing secret", header)
	}
	for _, key := range k {
		want := sign(key, prefix, body)
		for _, signature := range signatures {
			if got, err := decode(signature); err == nil && hmac.Equal(got, want) {
				return nil
			}
		}
	}
	return refuse(http.StatusUnauthorized, "the %s header does not match the body: check the signing secret, and that nothing alters the body on its way", header)
}

// fields returns the rest of each of a header's fields that begins with prefix. White space and
// commas part the fields, since a proxy may join repeated headers.
func fields(r *http.Request, header, prefix string) []string {
	const separators = " \t,"
	var found []string
	for rest := strings.Join(r.Header.Values(header), " "); rest != ""; {
		field, wanted := strings.CutPrefix(strings.TrimLeft(rest, separators), prefix)
		end := strings.IndexAny(field, separators)
		if end < 0 {
			end = len(field)
		}
		if wanted {
			found = append(found, field[:end])
		}
		rest = field[end:]
	}
	return found
}

// checkFresh limits how long a captured delivery can be sent again. timestamp is in Unix seconds.
func checkFresh(timestamp string) error {
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil {
		return refuse(http.StatusUnauthorized, "the signed timestamp is not a count of seconds")
	}
	now, limit := time.Now().Unix(), int64(tolerance.Seconds())
	if seconds < now-limit || seconds > now+limit {
		return refuse(http.StatusUnauthorized, "the signed timestamp %d is more than %d seconds from the receiver's clock, which reads %d", seconds, limit, now)
	}
	return nil
}
