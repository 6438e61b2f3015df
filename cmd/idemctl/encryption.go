package main

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

const (
	encryptionKeysVariable = "IDEM_ENCRYPTION_KEYS"
	encryptionKeyBytes     = 32
)

// addEncryptionFlag has cmd read the application's encryption keys before it runs. No flag takes a
// key itself, since other users of the machine can read a command line.
func (a *app) addEncryptionFlag(cmd *cobra.Command) {
	file := cmd.Flags().String("encryption-keys-file", "",
		"a `file` with the application's encryption keys in its order, as base64 or hex (default $"+encryptionKeysVariable+")")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		a.encryptionKeys, err = readEncryptionKeys(*file)
		return err
	}
}

// addStoringFlags is addEncryptionFlag for a command that stores results.
func (a *app) addStoringFlags(cmd *cobra.Command) {
	a.addEncryptionFlag(cmd)
	cmd.Flags().BoolVar(&a.unencrypted, "unencrypted", false, "store without encryption keys, even if other results are encrypted")
}

// readEncryptionKeys reads the environment's keys if file is empty.
func readEncryptionKeys(file string) ([][]byte, error) {
	source, text := encryptionKeysVariable, os.Getenv(encryptionKeysVariable)
	if file != "" {
		content, err := os.ReadFile(file)
		if err == nil {
			content, err = decodeText(file, content)
		}
		if err != nil {
			return nil, usageErrorf("--encryption-keys-file: %w", err)
		}
		source, text = file, string(content)
	}
	var keys [][]byte
	for i, field := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		key, err := decodeEncryptionKey(field)
		if err != nil || len(key) != encryptionKeyBytes {
			return nil, usageErrorf("key %d in %s is not %d bytes as base64 or hex: give the keys alone, with commas or line breaks between them", i+1, source, encryptionKeyBytes)
		}
		keys = append(keys, key)
	}
	if file != "" && len(keys) == 0 {
		return nil, usageErrorf("%s holds no encryption key", file)
	}
	return keys, nil
}

func decodeEncryptionKey(text string) ([]byte, error) {
	if len(text) == hex.EncodedLen(encryptionKeyBytes) {
		return hex.DecodeString(text)
	}
	return base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(text))
}

// checkMayStore refuses to store a readable result among encrypted ones. It judges by a page of the
// namespace's results: those of the last hour, if there are any.
func (a *app) checkMayStore(ctx context.Context, client *idem.Client, namespace string) error {
	if len(a.encryptionKeys) > 0 || a.unencrypted {
		return nil
	}
	opts := idem.ListOptions{Within: idem.Within{Namespace: namespace}, States: []idem.State{idem.StateDone}, NewerThan: time.Hour, Endings: true}
	page, err := client.List(ctx, opts)
	if err == nil && len(page.Keys) == 0 {
		opts.NewerThan = 0
		page, err = client.List(ctx, opts)
	}
	if slices.ContainsFunc(page.Keys, func(k idem.KeyInfo) bool { return k.Ending != nil && k.Ending.Kind == idem.EndedEncrypted }) {
		return usageErrorf("the application encrypts its results: give its keys in %s or --encryption-keys-file, or pass --unencrypted", encryptionKeysVariable)
	}
	return err
}
