package com.example.billing;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import org.quartz.SchedulerException;
import org.springframework.boot.CommandLineRunner;
import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Component;

/** Stands for the application's screens. It takes a command on each line of its input, and answers each with a line. */
@Component
@Profile("console")
class Console implements CommandLineRunner {
  private final Admin admin;
  private final Orders orders;

  Console(Admin admin, Orders orders) {
    this.admin = admin;
    this.orders = orders;
  }

  @Override
  public void run(String... args) {
    new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().map(this::answer).forEach(System.out::println);
  }

  private String answer(String line) {
    var words = (line.strip() + "  ").split(" ", 3);
    var name = words[1];
    try {
      switch (words[0]) {
        case "list" -> {
          return "ok " + admin.triggers();
        }
        case "schedule" -> admin.schedule(name, words[2].strip());
        case "run" -> admin.run(name);
        case "pause" -> admin.pause(name);
        case "resume" -> admin.resume(name);
        case "interrupt" -> admin.interrupt(name);
        case "delete" -> admin.delete(name);
        case "order" -> orders.place(name, Duration.ofSeconds(Long.parseLong(words[2].strip())));
        case "pay" -> orders.pay(name);
        default -> throw new IllegalArgumentException("use list, schedule, run, pause, resume, interrupt, delete, order or pay");
      }
      return "ok";
    } catch (SchedulerException | RuntimeException e) {
      return "refused " + e;
    }
  }
}
