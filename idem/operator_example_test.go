package idem_test

import (
	"context"
	"encoding/base64"
	"log"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/idem"
)

// The application reads its encryption keys from the variable that idemctl reads.
func ExampleConfig_encryption() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}

	var cfg idem.Config
	for text := range strings.SplitSeq(os.Getenv("IDEM_ENCRYPTION_KEYS"), ",") {
		key, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			log.Fatal("IDEM_ENCRYPTION_KEYS must be base64 keys, with commas between them")
		}
		cfg.EncryptionKeys = append(cfg.EncryptionKeys, key)
	}
	client, err := idem.New(pool, cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close(context.Background())
}
