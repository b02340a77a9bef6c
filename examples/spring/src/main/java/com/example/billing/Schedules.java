package com.example.billing;

import static org.quartz.CalendarIntervalScheduleBuilder.calendarIntervalSchedule;
import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.DailyTimeIntervalScheduleBuilder.dailyTimeIntervalSchedule;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.SimpleScheduleBuilder.repeatHourlyForTotalCount;
import static org.quartz.TriggerBuilder.newTrigger;

import java.time.Duration;
import java.time.LocalDate;
import java.time.ZoneId;
import java.util.Date;
import java.util.TimeZone;
import org.quartz.Calendar;
import org.quartz.JobDetail;
import org.quartz.TimeOfDay;
import org.quartz.Trigger;
import org.quartz.impl.calendar.HolidayCalendar;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.scheduling.quartz.CronTriggerFactoryBean;
import org.springframework.scheduling.quartz.SimpleTriggerFactoryBean;

/** Four jobs, a calendar and seven triggers, made with Quartz's builders and Spring's factories. */
@Configuration
class Schedules {
  static final String GROUP = "billing";
  private static final ZoneId BERLIN = ZoneId.of("Europe/Berlin");

  @Bean
  JobDetail reportJob() {
    return newJob(ReportJob.class)
        .withIdentity("report", GROUP)
        .usingJobData("format", "pdf")
        .usingJobData("copies", 2)
        .storeDurably()
        .build();
  }

  @Bean
  JobDetail invoiceJob() {
    return newJob(InvoiceJob.class).withIdentity("invoice", GROUP).usingJobData("counter", 41).storeDurably().build();
  }

  @Bean
  JobDetail syncJob() {
    return newJob(SyncJob.class).withIdentity("sync", GROUP).usingJobData("seconds", 75L).storeDurably().build();
  }

  @Bean
  JobDetail archiveJob() {
    return newJob(ArchiveJob.class).withIdentity("archive", GROUP).storeDurably().build();
  }

  @Bean
  Calendar holidays() {
    var calendar = new HolidayCalendar(TimeZone.getTimeZone(BERLIN));
    int thisYear = LocalDate.now(BERLIN).getYear();
    for (int year = thisYear; year <= thisYear + 1; year++) {
      calendar.addExcludedDate(midnight(LocalDate.of(year, 1, 1)));
      calendar.addExcludedDate(midnight(LocalDate.of(year, 5, 1)));
      calendar.addExcludedDate(midnight(LocalDate.of(year, 12, 25)));
    }
    return calendar;
  }

  @Bean
  Trigger dailyReport() {
    return newTrigger()
        .withIdentity("daily-report", GROUP)
        .forJob(reportJob())
        .withSchedule(cronSchedule("0 0 6 * * ?").inTimeZone(TimeZone.getTimeZone(BERLIN)))
        .build();
  }

  @Bean
  Trigger workdayReport() {
    return newTrigger()
        .withIdentity("workday-report", GROUP)
        .forJob(reportJob())
        .usingJobData("format", "csv")
        .modifiedByCalendar("holidays")
        .withSchedule(cronSchedule("0 0 9 ? * MON-FRI").inTimeZone(TimeZone.getTimeZone(BERLIN)))
        .build();
  }

  @Bean
  Trigger monthlyReport() {
    return newTrigger()
        .withIdentity("monthly-report", GROUP)
        .forJob(reportJob())
        .startAt(midnight(LocalDate.now(BERLIN).plusMonths(1).withDayOfMonth(15)))
        .withSchedule(calendarIntervalSchedule().withIntervalInMonths(1).inTimeZone(TimeZone.getTimeZone(BERLIN)))
        .build();
  }

  @Bean
  SimpleTriggerFactoryBean invoices() {
    var trigger = new SimpleTriggerFactoryBean();
    trigger.setGroup(GROUP);
    trigger.setJobDetail(invoiceJob());
    trigger.setStartDelay(Duration.ofMinutes(15).toMillis());
    trigger.setRepeatInterval(Duration.ofMinutes(15).toMillis());
    return trigger;
  }

  @Bean
  CronTriggerFactoryBean hourlySync() {
    var trigger = new CronTriggerFactoryBean();
    trigger.setGroup(GROUP);
    trigger.setName("hourly-sync");
    trigger.setJobDetail(syncJob());
    trigger.setCronExpression("0 0 * * * ?");
    return trigger;
  }

  @Bean
  Trigger officeSync() {
    return newTrigger()
        .withIdentity("office-sync", GROUP)
        .forJob(syncJob())
        .withSchedule(
            dailyTimeIntervalSchedule()
                .onMondayThroughFriday()
                .startingDailyAt(TimeOfDay.hourAndMinuteOfDay(8, 30))
                .endingDailyAt(TimeOfDay.hourAndMinuteOfDay(17, 30))
                .withIntervalInMinutes(90))
        .build();
  }

  @Bean
  Trigger archive() {
    return newTrigger()
        .withIdentity("archive", GROUP)
        .forJob(archiveJob())
        .startAt(midnight(LocalDate.now(BERLIN).plusDays(2)))
        .withSchedule(repeatHourlyForTotalCount(365, 24))
        .build();
  }

  private static Date midnight(LocalDate day) {
    return Date.from(day.atStartOfDay(BERLIN).toInstant());
  }
}
