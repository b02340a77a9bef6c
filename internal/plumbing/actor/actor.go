// Package actor carries a caller's name from its request to the transactions that act for it, where sluice.audit takes it up.
package actor

import (
	"context"
	"fmt"
	"strings"
)

// longest is how many characters of a name the record takes.
const longest = 200

type key struct{}

// With returns a context whose transactions act for name. With none, they act for the database's role.
func With(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, key{}, name)
}

// Script returns what is to follow a BEGIN, in one string with it, so that the transaction acts for ctx's name.
func Script(ctx context.Context) string {
	name, _ := ctx.Value(key{}).(string)
	if name = strings.TrimSpace(name); name == "" {
		return ""
	}
	// Such a string takes no parameters. Hexadecimal digits read the same under any of a session's settings.
	storable := fmt.Sprintf("%.*s", longest, strings.ToValidUTF8(strings.ReplaceAll(name, "\x00", "\uFFFD"), "\uFFFD"))
	return fmt.Sprintf(`; select sluice.act_for(pg_catalog.convert_from(pg_catalog.decode('%x', 'hex'), 'UTF8'))`, storable)
}
