package recall

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

var databases = []string{"sqlite", "postgres"}

// fixture is one space of a new workspace.
type fixture struct {
	Service
	t                testing.TB
	raw              *sql.DB
	workspace, space string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t testing.TB, database string, postgres *testenv.PostgresServer) fixture {
	var f fixture
	if database == "postgres" {
		url := postgres.NewDatabase(t)
		f.DB, f.raw = must(store.OpenPostgres(t.Context(), url)), must(sql.Open(database, url))
		// The format is declared for a connection, so the test keeps to one.
		f.raw.SetMaxOpenConns(1)
		must(f.raw.Exec(`SET dispatch.format = 2`))
	} else {
		path := filepath.Join(t.TempDir(), "dispatch.db")
		f.DB, f.raw = must(store.OpenSQLite(t.Context(), path)), must(sql.Open(database, path))
	}
	t.Cleanup(func() { f.DB.Close(); f.raw.Close() })
	return f.another(t)
}

// another makes a second workspace and space in the same database.
func (f fixture) another(t testing.TB) fixture {
	f.t, f.workspace, f.space = t, uuid.NewString(), uuid.NewString()
	must(f.raw.Exec(`INSERT INTO workspaces (id, name, doc) VALUES ($1, $1, '{}')`, f.workspace))
	f.write(func(tx *store.Tx) error {
		return tx.AddSpace(t.Context(), run.Space{ID: f.space, WorkspaceID: f.workspace, Name: "main"})
	})
	return f
}

func (f fixture) write(change func(*store.Tx) error) {
	f.t.Helper()
	if err := f.DB.Write(f.t.Context(), change); err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) inSpace(change func(*store.Tx, *run.Space) error) {
	f.write(func(tx *store.Tx) error {
		space := must(tx.LockSpace(f.t.Context(), f.space))
		if err := change(tx, &space); err != nil {
			return err
		}
		return tx.PutSpace(f.t.Context(), space)
	})
}

func (f fixture) add(m run.Message) {
	m.ID, m.Turn = uuid.NewString(), 1
	f.inSpace(func(tx *store.Tx, space *run.Space) error { return tx.AddMessage(f.t.Context(), space, m) })
}

func (f fixture) say(texts ...string) {
	for _, text := range texts {
		f.add(run.Message{Text: text})
	}
}

func (f fixture) remember(text string) (m team.Memory) {
	f.write(func(tx *store.Tx) (err error) {
		m, err = Remember(f.t.Context(), tx, team.Memory{WorkspaceID: f.workspace, Text: text})
		return err
	})
	return m
}

// vocabulary is ordered from the most frequent word down.
var vocabulary = strings.Fields(`test build fix run change file error deploy branch server database check update config
	staging log review merge port release client request cache listen migration timeout user token queue worker backup key`)

// filler is talk of the same project: the words of the questions, and a long tail of rarer ones.
func filler(seq int64) string {
	random := rand.New(rand.NewPCG(uint64(seq), 1))
	word := func() string { return vocabulary[int(random.Float64()*random.Float64()*float64(len(vocabulary)))] }
	return fmt.Sprintf("did the %s %s on the %s and what does module%d do with a %s", word(), word(), word(), random.IntN(3000), word())
}

// fill appends filler in bulk, as AddMessage would store it. The space must have a message already.
func (f fixture) fill(count int64) {
	var first int64
	f.inSpace(func(_ *store.Tx, space *run.Space) error {
		first = space.Messages + 1
		space.Messages += count
		return nil
	})
	var texts []string
	for seq := first; seq < first+count; seq++ {
		texts = append(texts, filler(seq))
	}
	given := `WITH given AS (SELECT $2 + key AS seq, value AS text FROM json_each($3)) `
	index := `INSERT INTO search_words (rowid, words) SELECT (SELECT number << 32 FROM search_scopes WHERE id = $1) + seq,
		replace(replace(replace(replace(text, 'did the ', ''), 'on the ', ''), 'and what does ', ''), 'do with a ', '') FROM given`
	if f.DB.Name() == "PostgreSQL" {
		given = `WITH given AS (SELECT $2 + n - 1 AS seq, text FROM json_array_elements_text($3) WITH ORDINALITY AS t (text, n)) `
		index = `INSERT INTO search_words SELECT stem, (SELECT number::bigint << 32 FROM search_scopes WHERE id = $1) + seq
			FROM given, unnest(tsvector_to_array(to_tsvector('english', text))) AS stem`
	}
	const insert = `INSERT INTO messages (id, space_id, seq, turn, chain_id, queued, listed, doc) SELECT CAST($1 AS TEXT) || seq, $1, seq, seq, '', FALSE, TRUE,
		'{"author":"Ada","seq":' || seq || ',"text":"' || text || '"}' FROM given`
	for _, statement := range []string{insert, index} {
		must(f.raw.Exec(given+statement, f.space, first, string(must(json.Marshal(texts)))))
	}
	must(f.raw.Exec(`UPDATE search_scopes SET last_seq = $2 WHERE id = $1`, f.space, first+count-1))
}
