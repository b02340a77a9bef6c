-- +goose Up
create trigger count_events after insert on sluice.event referencing new table as added for each statement
execute function sluice.count_events();

-- A short history is thus counted at once. Nodes count the rest of a long one.
select sluice.count_old_jobs();

-- +goose Down
drop trigger count_events on sluice.event;
