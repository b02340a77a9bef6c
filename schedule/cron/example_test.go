package cron_test

import (
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice/schedule/cron"
)

// Berlin has no 02:30 on 28 March 2027, so that day's run comes at the end of the gap.
func Example() {
	nightly, err := cron.Parse("0 30 2 * * ?")
	if err != nil {
		log.Fatal(err)
	}
	berlin, err := cron.LoadZone("Europe/Berlin")
	if err != nil {
		log.Fatal(err)
	}
	t := time.Date(2027, time.March, 27, 0, 0, 0, 0, berlin)
	for range 3 {
		t, _ = nightly.Next(t, berlin)
		fmt.Println(t.Format(time.RFC3339))
	}
	// Output:
	// 2027-03-27T02:30:00+01:00
	// 2027-03-28T03:00:00+02:00
	// 2027-03-29T02:30:00+02:00
}
