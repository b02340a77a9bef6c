-- +goose Up
alter table sluice.sent_signal add column signal_id text;
-- A wait for any of several has them here, and the one that came as its signal.
alter table sluice.step add column signals text[];
-- The sleeps, waits and joins of a suspended job's other branches.
alter table sluice.job add column awaits_too text[];

alter table sluice.joining add column step text;
update sluice.joining w set step = (select j.awaits from sluice.job j where j.id = w.parent);
delete from sluice.joining w where w.step is null;
alter table sluice.joining drop constraint joining_pkey, add primary key (parent, step);

-- +goose Down
delete from sluice.joining w where w.step is distinct from (select j.awaits from sluice.job j where j.id = w.parent);
alter table sluice.joining drop column step, add primary key (parent);
alter table sluice.job drop column awaits_too;
alter table sluice.step drop column signals;
alter table sluice.sent_signal drop column signal_id;
