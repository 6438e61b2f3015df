package idem_test

import (
	"testing"

	"github.com/pgidem/pgidem/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }
