package store

import (
	"testing"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func TestAnAbandonedTransactionHasALimit(t *testing.T) {
	address := testenv.Postgres(t).NewDatabase(t)
	for option, want := range map[string]string{"": "30s", "&idle_in_transaction_session_timeout=7s": "7s"} {
		s, err := OpenPostgres(t.Context(), address+option)
		if err != nil {
			t.Fatal(err)
		}
		var got string
		if err := s.writer.QueryRowContext(t.Context(), `SHOW idle_in_transaction_session_timeout`).Scan(&got); err != nil || got != want {
			t.Errorf("with %q the limit is %s: %v", option, got, err)
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	}
}
