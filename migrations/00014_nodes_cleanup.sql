-- +goose Up
-- A node whose lease has run out may only be cut off. It must find no lease to renew.
select sluice.remember_processes(array(select p.id from sluice.process p where p.pull_terms is null), died => true);
delete from sluice.process p where p.pull_terms is null;

-- +goose Down
