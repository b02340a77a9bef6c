-- Each public view has two triggers that call this. A migration that adds a view, or makes one anew, adds them too.
create function sluice.refuse_write() returns trigger
language plpgsql as $$
begin
    raise feature_not_supported using message = format(
        'sluice.%s is only for reading: to delete all that is kept of a tenant, call sluice.erase(tenant); '
        'for other changes use functions such as sluice.cancel, or shorten retention', tg_table_name);
end $$;
