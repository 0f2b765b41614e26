package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// value is a TOML value that remembers its line, which the library's decoder does not.
type value struct {
	kind     valueKind
	key      string // an element has its list's key
	at       position
	text     string
	children []*value // a table's fields or a list's elements, in file order
}

type valueKind uint8

const (
	scalarValue valueKind = iota
	listValue
	tableValue
)

// No table of ours has this many keys. The bound keeps finding one by name cheap.
const maxTableKeys = 64

// Keys in tables that are not ours are refused anyway. The bound does it before they fill the memory.
const maxStrayKeys = 1000

// tableKeys name our tables; the file itself has no name.
var tableKeys = slices.Concat([]string{"", "class", "match", "schedule"}, directionNames)

func (v *value) errorf(format string, args ...any) error {
	return setting{key: v.key, at: v.at}.errorf(format, args...)
}

// elements lets one value stand for a list of one.
func (v *value) elements() []*value {
	if v.kind == listValue {
		return v.children
	}
	return []*value{v}
}

type documentBuilder struct {
	file      string
	lineEnds  []int
	strayKeys int
	err       error
}

func parseTOML(file string, text []byte) (*value, error) {
	builder := documentBuilder{file: file}
	for offset, character := range text {
		if character == '\n' {
			builder.lineEnds = append(builder.lineEnds, offset)
		}
	}
	if offset, err := checkSize(text); err != nil {
		return nil, builder.positionAt(offset).errorf("%w", err)
	}
	root := &value{kind: tableValue}
	rest := slices.Clone(text)
	var parser unstable.Parser
	parser.Reset(text)
	for table := root; builder.err == nil && parser.NextExpression(); {
		switch expression := parser.Expression(); expression.Kind {
		case unstable.Table:
			table = builder.descend(root, expression.Key(), tableValue)
			if key := expression.Key(); table.key == "class" && len(table.children) > 0 && key.Next() {
				builder.err = builder.position(key.Node()).errorf("class: start each with double brackets, as in [[egress.class]]")
			}
		case unstable.ArrayTable:
			list := builder.descend(root, expression.Key(), listValue)
			key := expression.Key()
			table = &value{kind: tableValue, key: list.key, at: builder.position(key.Node())}
			list.children = append(list.children, table)
		case unstable.KeyValue:
			builder.assign(table, expression)
			blankIfLongAndValid(rest[expression.Raw.Offset:][:expression.Raw.Length])
		}
	}
	if builder.err != nil {
		return nil, builder.err
	}
	// The decoder knows the rules that the parser does not, such as that no table is defined twice.
	if err := toml.Unmarshal(rest, new(map[string]any)); err != nil {
		return nil, syntaxError(file, text, err)
	}
	return root, nil
}

// blankIfLongAndValid checks a long list by itself, since the decoder would go over all its keys again for each later table.
func blankIfLongAndValid(keyValue []byte) {
	const long = 1024
	if len(keyValue) > long && toml.Unmarshal(keyValue, new(map[string]any)) == nil {
		for i, character := range keyValue {
			if character != '\n' {
				keyValue[i] = ' '
			}
		}
	}
}

// mayBeSecret matches what may come before a password that was put in the file by mistake.
var mayBeSecret = regexp.MustCompile(`(?i)://|password`)

func syntaxError(file string, text []byte, err error) error {
	located, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %w", file, err)
	}
	line, _ := located.Position()
	lines := strings.SplitN(string(text), "\n", line+1)
	faulty := strings.TrimSpace(lines[min(line, len(lines))-1])
	hint := `values with units need plain quotes, as in rate = "10mbit"`
	switch {
	case strings.HasSuffix(strings.ToLower(file), ".csv"):
		hint = "give a TOML file that names this list as its file under [subscribers]"
	case strings.Contains(faulty, "\r"):
		hint = "save the file with LF or CRLF line ends"
	case strings.Contains(faulty, "\u00a0"):
		hint = "replace the no-break space with a plain one"
	case strings.ContainsAny(faulty, "“”‘’"):
		hint = "replace the curly quotes with plain ones"
	case strings.HasPrefix(faulty, "```"):
		hint = "remove the lines of backticks that were copied with the text"
	case !strings.ContainsAny(faulty, "=["):
		hint = "write each setting as key = value"
	}
	if secret := mayBeSecret.FindStringIndex(faulty); secret != nil {
		faulty = faulty[:secret[1]] + "..."
	}
	return position{file, line}.errorf("not valid TOML: %s in %.80q; %s", strings.TrimPrefix(err.Error(), "toml: "), faulty, hint)
}

func (b *documentBuilder) position(node *unstable.Node) position {
	return b.positionAt(int(node.Raw.Offset))
}

func (b *documentBuilder) positionAt(offset int) position {
	return position{b.file, sort.SearchInts(b.lineEnds, offset) + 1}
}

// descend follows a dotted key from table, making what is missing, and returns the value at its end.
func (b *documentBuilder) descend(table *value, key unstable.Iterator, last valueKind) *value {
	for key.Next() {
		if table.kind == listValue && len(table.children) > 0 {
			table = table.children[len(table.children)-1]
		}
		field := &value{kind: tableValue, key: canonicalKey(string(key.Node().Data)), at: b.position(key.Node())}
		if key.IsLast() {
			field.kind = last
		}
		table = b.findOrAdd(table, field)
	}
	return table
}

func (b *documentBuilder) findOrAdd(table, field *value) *value {
	for _, existing := range table.children {
		if existing.key != field.key {
			continue
		}
		if field.kind == scalarValue || existing.kind == scalarValue {
			b.err = field.at.errorf("%q is set twice, first on line %d", field.key, existing.at.line)
		}
		return existing
	}
	if len(table.children) == maxTableKeys {
		b.err = field.at.errorf("more than %d keys in one table", maxTableKeys)
		return field
	}
	if !slices.Contains(tableKeys, table.key) {
		if b.strayKeys++; b.strayKeys > maxStrayKeys && b.err == nil {
			b.err = table.at.errorf("unknown table %q; %s", table.key, suggest(table.key, tableKeys[1:]))
		}
	}
	table.children = append(table.children, field)
	return field
}

func (b *documentBuilder) assign(table *value, keyValue *unstable.Node) {
	b.fill(b.descend(table, keyValue.Key(), scalarValue), keyValue.Value())
}

func (b *documentBuilder) fill(v *value, node *unstable.Node) {
	switch children := node.Children(); node.Kind {
	case unstable.InlineTable:
		v.kind = tableValue
		for b.err == nil && children.Next() {
			b.assign(v, children.Node())
		}
	case unstable.Array:
		v.kind = listValue
		for b.err == nil && children.Next() {
			element := &value{key: v.key, at: v.at}
			b.fill(element, children.Node())
			v.children = append(v.children, element)
		}
	case unstable.Integer:
		number, _ := strconv.ParseInt(string(node.Data), 0, 64) // the decoder reports a bad one
		v.text = strconv.FormatInt(number, 10)
	default:
		v.text = string(node.Data)
	}
}
