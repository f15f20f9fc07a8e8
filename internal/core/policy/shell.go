package policy

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/dispatch/dispatch/internal/core/run"
)

// A command past these limits needs approval, or is denied in a read-only mode.
const (
	// MaxCommandBytes bounds a command line, with its here-documents.
	MaxCommandBytes = 256 << 10
	// MaxNesting bounds how deep subshells, blocks, substitutions, wrappers and inline scripts may nest.
	MaxNesting = 32
)

var (
	errTooLong = fmt.Errorf("it is longer than %d KiB", MaxCommandBytes>>10)
	errTooDeep = fmt.Errorf("it nests more than %d levels deep", MaxNesting)
)

// reading collects the parts of one command line.
type reading struct {
	ctx   Context
	parts []*part
	// budget is how many bytes of commands, nested ones included, may still be read.
	budget int
}

// shell is the state at one point of a script. A copy is a subshell.
type shell struct {
	*reading
	source string
	dir    string
	depth  int
}

func readCommand(ctx Context, command string) []*part {
	sh := shell{reading: &reading{ctx: ctx, budget: 4 * MaxCommandBytes}, dir: ctx.Dir}
	sh.script(command)
	return sh.parts
}

func (sh *shell) newPart(text string) *part {
	p := &part{text: text}
	sh.parts = append(sh.parts, p)
	return p
}

func (sh *shell) giveUp(err error) {
	sh.newPart(sh.source).problem = run.Headline(err.Error(), 200)
}

// script reads source in a subshell, and returns the folder where that ends up.
// What precedes a syntax error counts too, because bash would run it.
func (sh *shell) script(source string) (dir string) {
	sub := *sh
	sub.source = source
	if sh.budget -= len(source); sh.budget < 0 || len(source) > MaxCommandBytes {
		sub.giveUp(errTooLong)
		return sh.dir
	}
	// A statement's here-document may be parsed after the statement is handed out.
	var statements []*syntax.Stmt
	var failure error
	for stmt, err := range syntax.NewParser().StmtsSeq(shallowReader{strings.NewReader(source)}) {
		if failure = cmp.Or(failure, err); failure == nil {
			statements = append(statements, stmt)
		}
	}
	for _, stmt := range statements {
		sub.statement(stmt)
	}
	if errors.Is(failure, errTooDeep) {
		sub.giveUp(failure)
	} else if failure != nil {
		sub.giveUp(fmt.Errorf("syntax error at %w", failure))
	}
	return sub.dir
}

// shallowReader stops the parser before its recursion, which has no limit of its own, fills the stack.
type shallowReader struct{ source *strings.Reader }

func (r shallowReader) Read(buffer []byte) (int, error) {
	const maxFrames = 4096
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errTooDeep
	}
	return r.source.Read(buffer)
}

// nest runs read one level deeper, unless that is past the limit.
func (sh *shell) nest(read func()) {
	if sh.depth >= MaxNesting {
		sh.giveUp(errTooDeep)
		return
	}
	sh.depth++
	read()
	sh.depth--
}

func (sh *shell) statement(stmt *syntax.Stmt) {
	if stmt.Background {
		sub := *sh
		sh = &sub
		sh.newPart(sh.text(stmt)).add(ProcessSpawn)
	}
	stdin := ""
	for _, redirect := range stmt.Redirs {
		sh.walk(redirect)
		stdin = cmp.Or(sh.redirect(redirect), stdin)
	}
	switch cmd := stmt.Cmd.(type) {
	case nil:
	case *syntax.BinaryCmd:
		// A list of any length is flat, though its tree is deep.
		for _, side := range []*syntax.Stmt{cmd.X, cmd.Y} {
			if sub := *sh; cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll {
				sub.statement(side)
			} else {
				sh.statement(side)
			}
		}
	case *syntax.CallExpr:
		sh.walk(cmd)
		words := make([]string, len(cmd.Args))
		for i, word := range cmd.Args {
			words[i] = sh.literal(word)
		}
		call{shell: sh, part: sh.newPart(sh.text(cmd)), stdin: stdin}.run(words)
	case *syntax.DeclClause:
		sh.walk(cmd)
		sh.newPart(sh.text(cmd)).forms = [][]string{{cmd.Variant.Value}}
	default:
		sh.walk(cmd)
	}
}

// walk reads the statements nested anywhere in a node.
func (sh *shell) walk(root syntax.Node) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			sh.nest(func() { sh.statement(node) })
		case *syntax.Subshell:
			sh.subshell(node.Stmts...)
		case *syntax.CmdSubst:
			sh.subshell(node.Stmts...)
		case *syntax.ProcSubst:
			sh.subshell(node.Stmts...)
		case *syntax.FuncDecl:
			sh.subshell(node.Body)
		default:
			return true
		}
		return false
	})
}

func (sh *shell) subshell(statements ...*syntax.Stmt) {
	sub := *sh
	sub.nest(func() {
		for _, stmt := range statements {
			sub.statement(stmt)
		}
	})
}

// redirect adds a part of its own, which no prefix rule covers. It returns the text of a here-document.
func (sh *shell) redirect(r *syntax.Redirect) (stdin string) {
	target := sh.literal(r.Word)
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		if r.Hdoc == nil {
			return ""
		}
		if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
			return r.Hdoc.Lit()
		}
		return unquote(r.Hdoc.Parts, heredocEscape, sh.vars())
	case syntax.WordHdoc:
		return target
	case syntax.DplIn, syntax.DplOut:
		if strings.Trim(target, "0123456789-") == "" {
			return ""
		}
	}
	p := sh.newPart(r.Op.String() + " " + sh.text(r.Word))
	p.read(target)
	if strings.HasPrefix(target, "/dev/tcp/") || strings.HasPrefix(target, "/dev/udp/") {
		p.add(NetworkEgress)
	}
	if r.Op != syntax.RdrIn && r.Op != syntax.DplIn {
		p.write(sh.ctx.locate(sh.dir, target))
	}
	return ""
}

func (sh *shell) vars() variables { return variables{home: sh.ctx.home(), pwd: sh.dir} }

func (sh *shell) literal(word *syntax.Word) string { return literal(word, sh.vars()) }

func (sh *shell) text(node syntax.Node) string {
	end := min(int(node.End().Offset()), len(sh.source))
	return sh.source[min(int(node.Pos().Offset()), end):end]
}
