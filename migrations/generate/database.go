package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// An object is a function, procedure or view as the database has it.
type object struct {
	Kind, Name string
	// Shape is what callers depend on: the arguments and the result, or the columns.
	Shape string
	// Text makes the object as it is, with its comment.
	Text      string
	Commented bool
}

// canReplace reports whether CREATE OR REPLACE turns another object into this one. A view may gain columns at its end.
func (o object) canReplace(was object) bool {
	return o.Kind == was.Kind && (o.Shape == was.Shape || o.Kind == "view" && strings.HasPrefix(o.Shape, was.Shape+", "))
}

func (o object) drop() statement {
	return statement{o.Name, fmt.Sprintf("drop %s sluice.%s;", o.Kind, o.Name)}
}

// objects returns all but River's, in order of name.
func objects(ctx context.Context, tx pgx.Tx) ([]object, error) {
	rows, _ := tx.Query(ctx, `
		select kind, name, shape, format(E'%s\ncomment on %s sluice.%s is %L;', definition, kind, name, comment), comment is not null
		from (
			select case p.prokind when 'p' then 'procedure' else 'function' end, p.proname::text,
			       concat('(', pg_get_function_arguments(p.oid), ') ', pg_get_function_result(p.oid)),
			       rtrim(pg_get_functiondef(p.oid), E'\n') || ';', obj_description(p.oid, 'pg_proc')
			from pg_proc p where p.pronamespace = 'sluice'::regnamespace and p.proname not like 'river\_%'
			union all
			select 'view', c.relname::text,
			       (select string_agg(a.attname || ' ' || format_type(a.atttypid, a.atttypmod), ', ' order by a.attnum) from pg_attribute a where a.attrelid = c.oid),
			       format(E'CREATE OR REPLACE VIEW sluice.%s AS\n%s', c.relname, pg_get_viewdef(c.oid)), obj_description(c.oid, 'pg_class')
			from pg_class c where c.relnamespace = 'sluice'::regnamespace and c.relkind = 'v') o (kind, name, shape, definition, comment)
		order by name collate "C"`)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[object])
}

func find(all []object, name string) (object, bool) {
	if i := slices.IndexFunc(all, func(o object) bool { return o.Name == name }); i >= 0 {
		return all[i], true
	}
	return object{}, false
}

// A statement is SQL about one object.
type statement struct{ name, sql string }

// runInOrder runs statements that may depend on each other, and returns them in an order that works.
func runInOrder(ctx context.Context, tx pgx.Tx, pending []statement) ([]statement, error) {
	var done []statement
	for len(pending) > 0 {
		var (
			failed []statement
			errs   error
		)
		for _, s := range pending {
			err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, s.sql)
				return err
			})
			if err != nil {
				failed, errs = append(failed, s), errors.Join(errs, fmt.Errorf("sluice.%s: %w", s.name, err))
			} else {
				done = append(done, s)
			}
		}
		if len(failed) == len(pending) {
			return nil, errs
		}
		pending = failed
	}
	return done, nil
}

// try returns the objects as they would be after statements, and changes nothing.
func try(ctx context.Context, tx pgx.Tx, statements []statement) ([]object, error) {
	trial, err := tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer trial.Rollback(ctx)
	if _, err := runInOrder(ctx, trial, statements); err != nil {
		return nil, err
	}
	return objects(ctx, trial)
}
