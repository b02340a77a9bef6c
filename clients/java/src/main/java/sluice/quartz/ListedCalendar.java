package sluice.quartz;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.text.ParseException;
import java.time.LocalDate;
import java.time.LocalTime;
import java.time.MonthDay;
import java.util.Date;
import java.util.GregorianCalendar;
import java.util.List;
import java.util.Locale;
import java.util.TimeZone;
import org.quartz.Calendar;
import org.quartz.impl.calendar.AnnualCalendar;
import org.quartz.impl.calendar.BaseCalendar;
import org.quartz.impl.calendar.CronCalendar;
import org.quartz.impl.calendar.DailyCalendar;
import org.quartz.impl.calendar.HolidayCalendar;
import org.quartz.impl.calendar.MonthlyCalendar;
import org.quartz.impl.calendar.WeeklyCalendar;

/** Makes a chain of Quartz's own calendars from those of a schedule, which is the form in which an import lists them. */
final class ListedCalendar {
  private static final List<String> DAYS = List.of("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT");
  /** An import lists these two milliseconds, which every DailyCalendar excludes by itself. */
  private static final String EDGES = "23:59:59.999-00:00";

  private ListedCalendar() {}

  static boolean isListed(byte[] stored) {
    return stored.length > 0 && stored[0] == '[';
  }

  static Calendar read(byte[] stored) throws IOException {
    Calendar chain = null;
    var parts = new ObjectMapper().readTree(stored);
    for (int i = parts.size() - 1; i >= 0; i--) { // Bases come last.
      chain = add(chain, parts.get(i));
    }
    return chain == null ? new BaseCalendar() : chain;
  }

  private static Calendar add(Calendar base, JsonNode part) throws IOException {
    var name = part.path("zone").asText();
    var zone = name.isEmpty() ? TimeZone.getDefault() : TimeZone.getTimeZone(name.replaceFirst("^(?=[+-])", "GMT"));
    var chain = base;
    if (part.has("dates")) {
      var holidays = new HolidayCalendar(chain, zone);
      part.get("dates").forEach(day -> holidays.addExcludedDate(Date.from(LocalDate.parse(day.asText()).atStartOfDay(zone.toZoneId()).toInstant())));
      chain = holidays;
    }
    if (part.has("annual")) {
      var annual = new AnnualCalendar(chain, zone);
      for (var day : part.get("annual")) {
        var inLeapYear = MonthDay.parse("--" + day.asText()).atYear(2000);
        annual.setDayExcluded(GregorianCalendar.from(inLeapYear.atStartOfDay(zone.toZoneId())), true);
      }
      chain = annual;
    }
    if (part.has("month_days")) {
      var monthly = new MonthlyCalendar(chain, zone);
      part.get("month_days").forEach(day -> monthly.setDayExcluded(day.asInt(), true));
      chain = monthly;
    }
    if (part.has("weekdays")) {
      chain = weekly(chain, part.get("weekdays"), zone);
    }
    if (part.has("during") && !part.get("during").asText().equals(EDGES)) {
      chain = daily(chain, part.get("during").asText(), false, zone);
    }
    if (part.has("outside")) {
      chain = daily(chain, part.get("outside").asText(), true, zone);
    }
    try {
      return part.has("cron") ? new CronCalendar(chain, part.get("cron").asText(), zone) : chain;
    } catch (ParseException e) {
      throw new IOException(e.getMessage(), e);
    }
  }

  private static Calendar weekly(Calendar base, JsonNode ranges, TimeZone zone) {
    var weekly = new WeeklyCalendar(base, zone);
    weekly.setDayExcluded(java.util.Calendar.SATURDAY, false);
    weekly.setDayExcluded(java.util.Calendar.SUNDAY, false);
    for (var range : ranges) {
      var names = range.asText().toUpperCase(Locale.ROOT).split("-", -1);
      int first = DAYS.indexOf(names[0]);
      int more = Math.floorMod(DAYS.indexOf(names[names.length - 1]) - first, DAYS.size());
      for (int day = first; day <= first + more; day++) {
        weekly.setDayExcluded(day % DAYS.size() + 1, true);
      }
    }
    return weekly;
  }

  private static Calendar daily(Calendar base, String range, boolean outside, TimeZone zone) {
    var ends = range.split("-", -1);
    var first = LocalTime.parse(ends[0]);
    var last = LocalTime.parse(ends[1]);
    boolean overMidnight = last.isBefore(first);
    var daily = overMidnight ? daily(base, last.plusNanos(1_000_000), first.minusNanos(1_000_000)) : daily(base, first, last);
    daily.setInvertTimeRange(outside != overMidnight);
    daily.setTimeZone(zone);
    return daily;
  }

  private static DailyCalendar daily(Calendar base, LocalTime first, LocalTime last) {
    return new DailyCalendar(base, text(first), text(last));
  }

  private static String text(LocalTime time) {
    return time.getHour() + ":" + time.getMinute() + ":" + time.getSecond() + ":" + time.getNano() / 1_000_000;
  }
}
