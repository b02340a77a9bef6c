-- +goose Up
-- +goose StatementBegin
-- A write through a view would leave a job's belongings behind. PostgreSQL runs a view's trigger for
-- the statement, which refuses even one that matches no row, only if it has one for rows too.
do $$
declare
    public_view regclass;
begin
    for public_view in
        select c.oid from pg_class c
        where c.relnamespace = 'sluice'::regnamespace and c.relkind = 'v' and obj_description(c.oid, 'pg_class') not like 'Private%'
    loop
        execute format('create trigger refuse_rows instead of insert or update or delete on %s for each row execute function sluice.refuse_write()', public_view);
        execute format('create trigger refuse_write before insert or update or delete on %s execute function sluice.refuse_write()', public_view);
    end loop;
end $$;
-- +goose StatementEnd

-- +goose Down
-- +goose StatementBegin
do $$
declare
    t record;
begin
    for t in select g.tgname, g.tgrelid::regclass as relation from pg_trigger g where g.tgfoid = 'sluice.refuse_write'::regproc loop
        execute format('drop trigger %I on %s', t.tgname, t.relation);
    end loop;
end $$;
-- +goose StatementEnd
