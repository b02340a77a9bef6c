package schedule_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/schedule"
)

func ExampleClient() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	client := schedule.NewClient(pool)

	err = client.Put(ctx, schedule.Schedule{
		Name: "nightly", Capability: "send-report",
		Cron: "0 30 2 ? * MON-FRI", Zone: "Europe/Berlin", ExceptOn: []string{"2027-12-24"},
		Overlap: schedule.OverlapSkip,
	})
	if err != nil {
		log.Fatal(err)
	}
	nightly, err := client.Get(ctx, "", "nightly")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(nightly.Upcoming(3))
}

func ExampleSchedule_Validate() {
	s := schedule.Schedule{Name: "sync", Capability: "sync-ledger", Every: time.Minute, Misfire: "catchup"}
	fmt.Println(s.Validate())
	// Output: invalid schedule "sync": misfire is "catchup": use once, skip or catch_up
}
