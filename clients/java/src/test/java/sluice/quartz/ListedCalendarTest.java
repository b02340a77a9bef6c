package sluice.quartz;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.time.OffsetDateTime;
import org.junit.jupiter.api.Test;

class ListedCalendarTest {
  @Test
  void excludesWhatEachOfItsPartsLists() throws IOException {
    String[][] cases = { // A part, a time that it excludes, and one that it does not. 2027-01-01 is a Friday.
      {"'dates': ['2027-01-01']", "2027-01-01T00:30", "2026-12-31T23:30"},
      {"'annual': ['02-29']", "2028-02-29T00:30", "2028-02-28T23:30"},
      {"'month_days': [31]", "2027-01-31T00:30", "2027-01-30T23:30"},
      {"'weekdays': ['SUN-MON']", "2027-01-04T23:30", "2027-01-02T23:30"},
      {"'during': '12:00-13:30:15'", "2027-01-01T13:30:15", "2027-01-01T13:30:16"},
      {"'during': '22:00-06:00'", "2027-01-01T06:00", "2027-01-01T06:01"},
      {"'outside': '08:00-17:00'", "2027-01-01T07:59", "2027-01-01T08:00"},
      {"'cron': '* * 3 ? * *'", "2027-01-01T03:10", "2027-01-01T04:10"},
    };
    for (var c : cases) {
      var listed = "[{'during': '23:59:59.999-00:00'}, {'dates': ['2020-01-01']}, {'zone': '+02:00', " + c[0] + "}]";
      var calendar = ListedCalendar.read(listed.replace('\'', '"').getBytes(UTF_8));
      for (int i = 1; i <= 2; i++) {
        assertEquals(i == 2, calendar.isTimeIncluded(OffsetDateTime.parse(c[i] + "+02:00").toInstant().toEpochMilli()), c[0] + " at " + c[i]);
      }
    }
  }
}
