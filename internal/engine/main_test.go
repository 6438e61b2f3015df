package engine

import (
	"testing"

	"github.com/pgidem/pgidem/internal/leaks"
)

func TestMain(m *testing.M) { leaks.Main(m) }
