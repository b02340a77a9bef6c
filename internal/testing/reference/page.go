// Package reference generates pages of docs/reference from the descriptions in the product's sources.
// Its test holds them current.
package reference

import (
	"errors"
	"fmt"
	"strings"
)

// A page is Markdown in the making.
type page struct {
	strings.Builder
	// errs has one for each thing that lacks a description.
	errs []error
}

// block adds a heading, a paragraph or the like.
func (p *page) block(format string, args ...any) {
	if text := strings.TrimSpace(fmt.Sprintf(format, args...)); text != "" {
		p.WriteString("\n" + text + "\n")
	}
}

// table adds a table, unless it has no rows.
func (p *page) table(rows [][]string, heads ...string) {
	if len(rows) == 0 {
		return
	}
	p.WriteString("\n")
	p.row(heads)
	p.WriteString(strings.Repeat("| --- ", len(heads)) + "|\n")
	for _, row := range rows {
		p.row(row)
	}
}

func (p *page) row(cells []string) {
	for _, cell := range cells {
		p.WriteString("| " + strings.ReplaceAll(oneLine(cell), "|", `\|`) + " ")
	}
	p.WriteString("|\n")
}

// described returns the description of a thing, and notes an error if it is empty.
func (p *page) described(thing, description string) string {
	if strings.TrimSpace(description) == "" {
		p.errs = append(p.errs, fmt.Errorf("%s has no description: give it one at its source", thing))
	}
	return description
}

func (p *page) done() (string, error) { return p.String(), errors.Join(p.errs...) }

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// code sets a value as code, and leaves an empty one empty.
func code(value any) string {
	if text := fmt.Sprint(value); text != "" {
		return "`" + text + "`"
	}
	return ""
}

// oneOf lists the values that something may have.
func oneOf[T any](values []T) string {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = code(value)
	}
	return strings.Join(words, ", ")
}

// link leads to a heading of the same page.
func link(heading string) string {
	anchor := strings.NewReplacer(" ", "-", "/", "", "{", "", "}", "", ".", "").Replace(strings.ToLower(heading))
	return fmt.Sprintf("[`%s`](#%s)", heading, anchor)
}
