-- +goose Up
create table sluice.quartz_declaration (
    scheduler   text collate "C" not null,
    kind        text not null check (kind in ('job', 'trigger')),
    bean_group  text collate "C" not null,
    bean_name   text collate "C" not null,
    digest      text not null,
    application text not null,
    primary key (scheduler, kind, bean_group, bean_name)
);
comment on table sluice.quartz_declaration is
    'Private: the JobDetail and Trigger beans that a Spring application had at its last start, by which the next tells which have changed.';

-- +goose Down
drop table sluice.quartz_declaration;
