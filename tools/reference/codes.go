package main

import (
	"fmt"
	"go/ast"
	"maps"
	"regexp"
	"slices"

	"github.com/hfpipe/hfpipe/internal/cli/manual"
)

const codesIntroduction = `# Message codes

With ` + "`--log json`" + ` every error, warning and note has a stable ` + "`code`" + `. Branch on that and on the
[exit code](../commands.md#exit-codes), never on the text. A row shows one message of its code, where … stands for what varies, or says what the code means.

| Code | Message |
|---|---|
`

var (
	codeShape  = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	twoWords   = regexp.MustCompile(`[a-z] .*[a-z]{2}`)
	formatVerb = regexp.MustCompile(`%[-+#.\d\[\]*]*[a-zA-Z]`)
)

// signature says which parameters of a function are a code and its message. message is -1 if there is none.
type signature struct{ code, message int }

// codeFinder collects the constants that the product passes as a parameter named code, or sets as a field named Code.
type codeFinder struct {
	functions map[string][]signature // by key
	messages  map[string]string      // by code
	pkg       string                 // of the file that is being read
}

// key tells the unexported functions of two packages apart.
func (f *codeFinder) key(function string) string {
	if ast.IsExported(function) {
		return function
	}
	return f.pkg + "." + function
}

func codesPage(root string) (string, error) {
	files, err := productFiles(root)
	if err != nil {
		return "", err
	}
	finder := &codeFinder{functions: map[string][]signature{}, messages: map[string]string{}}
	for _, visit := range []func(ast.Node){finder.noteFunction, finder.noteUse} {
		for _, file := range files {
			finder.pkg = file.Name.Name
			for node := range ast.Preorder(file) {
				visit(node)
			}
		}
	}
	maps.Copy(finder.messages, meanings)
	text := codesIntroduction
	var unexplained []string
	for _, code := range slices.Sorted(maps.Keys(finder.messages)) {
		if text += manual.MarkdownRow("`"+code+"`", finder.messages[code]); finder.messages[code] == "" {
			unexplained = append(unexplained, code)
		}
	}
	if unexplained != nil {
		return "", fmt.Errorf("explain %s in tools/reference/meanings.go", unexplained)
	}
	return text, nil
}

func (f *codeFinder) noteFunction(node ast.Node) {
	var name string
	var function *ast.FuncType
	switch n := node.(type) {
	case *ast.FuncDecl:
		name, function = n.Name.Name, n.Type
	case *ast.AssignStmt:
		if literal, ok := n.Rhs[0].(*ast.FuncLit); ok {
			name, function = nameOf(n.Lhs[0]), literal.Type
		}
	}
	if function == nil {
		return
	}
	var parameters []string
	for _, field := range function.Params.List {
		for _, parameter := range field.Names {
			parameters = append(parameters, parameter.Name)
		}
	}
	if at := slices.Index(parameters, "code"); at >= 0 {
		f.functions[f.key(name)] = append(f.functions[f.key(name)], signature{at, max(slices.Index(parameters, "format"), slices.Index(parameters, "message"))})
	}
}

func (f *codeFinder) noteUse(node ast.Node) {
	switch n := node.(type) {
	case *ast.CallExpr:
		for _, s := range f.functions[f.key(nameOf(n.Fun))] {
			switch {
			case max(s.code, s.message) >= len(n.Args): // another function of that name
			case s.message < 0:
				f.add(n.Args[s.code], nil)
			default:
				f.add(n.Args[s.code], n.Args[s.message])
			}
		}
	case *ast.CompositeLit:
		fields := map[string]ast.Expr{}
		for _, element := range n.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok {
				fields[nameOf(pair.Key)] = pair.Value
			}
		}
		f.add(fields["Code"], fields["Message"])
	}
}

// add keeps the first message that is a sentence of its own, and no mere frame for another.
func (f *codeFinder) add(code, message ast.Expr) {
	name := stringOf(code)
	if !codeShape.MatchString(name) || f.messages[name] != "" {
		return
	}
	if call, ok := message.(*ast.CallExpr); ok && len(call.Args) > 0 { // fmt.Sprintf
		message = call.Args[0]
	}
	if f.messages[name] = formatVerb.ReplaceAllString(stringOf(message), "…"); !twoWords.MatchString(f.messages[name]) {
		f.messages[name] = ""
	}
}

func nameOf(expr ast.Expr) string {
	switch e := expr.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}
