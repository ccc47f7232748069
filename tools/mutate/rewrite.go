package main

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// replacements are the default operators of gremlins. An ordering has two: its boundary moved, and its negation.
var replacements = map[token.Token][]token.Token{
	token.LSS: {token.LEQ, token.GEQ}, token.LEQ: {token.LSS, token.GTR},
	token.GTR: {token.GEQ, token.LEQ}, token.GEQ: {token.GTR, token.LSS},
	token.EQL: {token.NEQ}, token.NEQ: {token.EQL},
	token.ADD: {token.SUB}, token.SUB: {token.ADD}, token.MUL: {token.QUO}, token.QUO: {token.MUL}, token.REM: {token.MUL},
	token.INC: {token.DEC}, token.DEC: {token.INC},
}

// switches names the function of switch.go.txt that stands in for a binary operator.
var switches = map[token.Token]string{
	token.LSS: "Less", token.LEQ: "AtMost", token.GTR: "Greater", token.GEQ: "AtLeast",
	token.ADD: "Add", token.SUB: "Subtract", token.MUL: "Multiply", token.QUO: "Divide", token.REM: "Remainder",
}

// rewriter turns each operator of a file into a call that can act as its mutants. Lines keep their numbers.
type rewriter struct {
	files   *token.FileSet
	pkg     *types.Package
	info    *types.Info
	mutants []*mutant // a mutant's number is its index

	area, source string // of the file in hand
	edits        []edit
}

type edit struct {
	at, length int
	text       string
}

func (r *rewriter) rewrite(file *ast.File, source, area string) string {
	r.area, r.source, r.edits = area, source, nil
	r.walk(file)
	slices.SortStableFunc(r.edits, func(a, b edit) int { return a.at - b.at })
	var out strings.Builder
	done := 0
	for _, e := range r.edits {
		out.WriteString(source[done:e.at] + e.text)
		done = e.at + e.length
	}
	return out.String() + source[done:]
}

// walk makes its edits in the order of the text, which keeps nested calls in order where they start or end together.
func (r *rewriter) walk(root ast.Node) {
	ast.Inspect(root, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.GenDecl:
			return n.Tok != token.CONST
		case *ast.ArrayType:
			return false
		case *ast.KeyValueExpr:
			if r.isConstant(n.Key) {
				r.walk(n.Value)
				return false
			}
		case *ast.IncDecStmt:
			r.walk(n.X)
			r.replace(n.TokPos, 2, fmt.Sprintf(" %c= mutateOne[%s](%d)", n.Tok.String()[0], r.typeOf(n.X), r.add(n, n.TokPos, n.Tok)))
			return false
		case *ast.UnaryExpr:
			if n.Op == token.SUB && r.isNumber(n) {
				r.replace(n.OpPos, 1, fmt.Sprintf("mutateNegate[%s](%d, ", r.typeOf(n), r.add(n, n.OpPos, n.Op)))
				r.walk(n.X)
				r.replace(n.End(), 0, ")")
				return false
			}
		case *ast.BinaryExpr:
			if r.binary(n) {
				return false
			}
		}
		expr, ok := node.(ast.Expr)
		_, parenthesized := node.(*ast.ParenExpr)
		return !ok || parenthesized || !r.isConstant(expr)
	})
}

// binary reports whether it has rewritten n.
func (r *rewriter) binary(n *ast.BinaryExpr) bool {
	var before, between, after string
	switch n.Op {
	case token.EQL, token.NEQ:
		before, between, after = "((", n.Op.String(), fmt.Sprintf(") != mutateOn(%d))", r.add(n, n.OpPos, n.Op))
	case token.LSS, token.LEQ, token.GTR, token.GEQ:
		before, between, after = fmt.Sprintf("mutate%s(%d, ", switches[n.Op], r.add(n, n.OpPos, n.Op)), ",", ")"
	case token.ADD, token.SUB, token.MUL, token.QUO, token.REM:
		if !r.isNumber(n) {
			return false
		}
		before, between, after = fmt.Sprintf("mutate%s[%s](%d, ", switches[n.Op], r.typeOf(n), r.add(n, n.OpPos, n.Op)), ",", ")"
	default:
		return false
	}
	r.replace(n.Pos(), 0, before)
	r.walk(n.X)
	r.replace(n.OpPos, len(n.Op.String()), between)
	r.walk(n.Y)
	r.replace(n.End(), 0, after)
	return true
}

// add notes the mutants of one operator, and returns the number of the first.
func (r *rewriter) add(n ast.Node, at token.Pos, op token.Token) int {
	first := len(r.mutants)
	before, after := r.source[r.offset(n.Pos()):r.offset(at)], r.source[r.offset(at)+len(op.String()):r.offset(n.End())]
	for _, other := range replacements[op] {
		change := strings.Join(strings.Fields(before+other.String()+after), " ")
		r.mutants = append(r.mutants, &mutant{area: r.area, position: r.files.Position(at), change: change + " (was " + op.String() + ")"})
	}
	return first
}

func (r *rewriter) replace(at token.Pos, length int, text string) {
	r.edits = append(r.edits, edit{r.offset(at), length, text})
}

func (r *rewriter) offset(at token.Pos) int { return r.files.Position(at).Offset }

func (r *rewriter) isConstant(e ast.Expr) bool { return r.info.Types[e].Value != nil }

// isNumber is false for a part of a constant, which has no type of its own.
func (r *rewriter) isNumber(e ast.Expr) bool {
	basic, ok := r.info.TypeOf(e).Underlying().(*types.Basic)
	return ok && basic.Info()&(types.IsInteger|types.IsFloat) != 0 && basic.Info()&types.IsUntyped == 0
}

func (r *rewriter) typeOf(e ast.Expr) string {
	return types.TypeString(r.info.TypeOf(e), func(p *types.Package) string {
		if p == r.pkg {
			return ""
		}
		return p.Name()
	})
}
