package policy

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/dispatch/dispatch/internal/core/run"
)

// A command past these limits needs approval, or is denied in a read-only mode.
const (
	// MaxCommandBytes limits the size of a command line, including its here-documents.
	MaxCommandBytes = 256 << 10
	// MaxNesting limits how deeply subshells, blocks, substitutions, wrappers and inline scripts may be nested.
	MaxNesting = 32
)

var (
	errTooLong = fmt.Errorf("it is longer than %d KiB", MaxCommandBytes>>10)
	errTooDeep = fmt.Errorf("it nests more than %d levels deep", MaxNesting)
)

// analysis collects the parts of one command line. All of the line's subshells share it.
type analysis struct {
	ctx   Context
	parts []*part
	// budget is how many more bytes of commands may be analysed. It stops nested scripts from multiplying the work.
	budget int
}

// shell is the simulated state of the shell at one point of a script. Copying it makes a subshell.
type shell struct {
	*analysis
	// source is the text of the script.
	source string
	// dir is the working directory, which may be unknown.
	dir string
	// depth is the level of nesting.
	depth int
}

// readCommand splits a command line into the parts that are judged separately.
func readCommand(ctx Context, command string) []*part {
	sh := shell{analysis: &analysis{ctx: ctx, budget: 4 * MaxCommandBytes}, dir: ctx.Dir}
	sh.script(command)
	return sh.parts
}

func (sh *shell) newPart(text string) *part {
	p := &part{text: text}
	sh.parts = append(sh.parts, p)
	return p
}

// markUnreadable adds a part which says that the current script could not be analysed.
func (sh *shell) markUnreadable(err error) {
	sh.newPart(sh.source).problem = run.Headline(err.Error(), 200)
}

// script analyses source in a subshell, and returns that subshell's final working directory.
// The statements before a syntax error count too, because bash would run them.
func (sh *shell) script(source string) (dir string) {
	sub := *sh
	sub.source = source
	sh.budget -= len(source)
	if sh.budget < 0 || len(source) > MaxCommandBytes {
		sub.markUnreadable(errTooLong)
		return sh.dir
	}
	// All statements are collected first, because the parser may yield one before it has read its here-document.
	var statements []*syntax.Stmt
	var failure error
	for stmt, err := range syntax.NewParser().StmtsSeq(shallowReader{strings.NewReader(source)}) {
		if failure == nil {
			failure = err
		}
		if failure == nil {
			statements = append(statements, stmt)
		}
	}
	for _, stmt := range statements {
		sub.statement(stmt)
	}
	if errors.Is(failure, errTooDeep) {
		sub.markUnreadable(failure)
	} else if failure != nil {
		sub.markUnreadable(fmt.Errorf("syntax error at %w", failure))
	}
	return sub.dir
}

// shallowReader fails once the call stack is very deep. The parser recurses without a limit
// of its own, and this stops it before deeply nested input can overflow the stack.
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
		sh.markUnreadable(errTooDeep)
		return
	}
	sh.depth++
	read()
	sh.depth--
}

// statement analyses one statement, with its redirections.
func (sh *shell) statement(stmt *syntax.Stmt) {
	if stmt.Background {
		sub := *sh
		sh = &sub
		sh.newPart(sh.text(stmt)).add(ProcessSpawn)
	}
	stdin := ""
	for _, redirect := range stmt.Redirs {
		sh.walk(redirect)
		if text := sh.redirect(redirect); text != "" {
			stdin = text
		}
	}
	switch cmd := stmt.Cmd.(type) {
	case nil:
	case *syntax.BinaryCmd:
		// A chain such as a && b && c does not count as nesting, although the parser builds a deep tree for it.
		piped := cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll
		for _, side := range []*syntax.Stmt{cmd.X, cmd.Y} {
			if piped {
				sub := *sh // Each side of a pipe runs in a subshell.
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
		command := call{shell: sh, part: sh.newPart(sh.text(cmd)), stdin: stdin}
		command.analyze(words)
	case *syntax.DeclClause:
		sh.walk(cmd)
		sh.newPart(sh.text(cmd)).forms = [][]string{{cmd.Variant.Value}}
	default:
		sh.walk(cmd)
	}
}

// walk analyses the statements that are nested anywhere in a node, such as command substitutions.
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

// redirect analyses a redirection. One that names a file becomes a part of its own, so that a prefix rule
// which allows the command does not allow the redirection. For a here-document, it returns the text.
func (sh *shell) redirect(redirect *syntax.Redirect) (stdin string) {
	target := sh.literal(redirect.Word)
	switch redirect.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		if redirect.Hdoc == nil {
			return ""
		}
		// With a quoted delimiter, the shell expands nothing in the document.
		if delimiter := redirect.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
			return redirect.Hdoc.Lit()
		}
		return unquote(redirect.Hdoc.Parts, heredocEscape, sh.vars())
	case syntax.WordHdoc:
		return target
	case syntax.DplIn, syntax.DplOut:
		// A redirection such as 2>&1 names a file descriptor, and not a file.
		if strings.Trim(target, "0123456789-") == "" {
			return ""
		}
	}
	p := sh.newPart(redirect.Op.String() + " " + sh.text(redirect.Word))
	p.noteName(target)
	p.notePath(sh.dir, target)
	if strings.HasPrefix(target, "/dev/tcp/") || strings.HasPrefix(target, "/dev/udp/") {
		p.add(NetworkEgress)
	}
	if redirect.Op != syntax.RdrIn && redirect.Op != syntax.DplIn {
		p.noteWrite(sh.ctx.locate(sh.dir, target))
	}
	return ""
}

func (sh *shell) vars() variables { return variables{home: sh.ctx.home(), pwd: sh.dir} }

func (sh *shell) literal(word *syntax.Word) string { return literal(word, sh.vars()) }

// text returns the source of a node.
func (sh *shell) text(node syntax.Node) string {
	end := min(int(node.End().Offset()), len(sh.source))
	return sh.source[min(int(node.Pos().Offset()), end):end]
}
