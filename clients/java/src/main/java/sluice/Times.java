package sluice;

import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.databind.DeserializationContext;
import com.fasterxml.jackson.databind.JsonDeserializer;
import com.fasterxml.jackson.databind.JsonSerializer;
import com.fasterxml.jackson.databind.SerializerProvider;
import com.fasterxml.jackson.databind.module.SimpleModule;
import com.fasterxml.jackson.databind.ser.std.ToStringSerializer;
import java.io.IOException;
import java.math.BigDecimal;
import java.time.DateTimeException;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.Period;
import java.time.YearMonth;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.time.temporal.TemporalAccessor;
import java.util.function.Function;

/**
 * The common types of java.time for Jackson 2, in the forms of jackson-datatype-jsr310. That takes over if the
 * application has it. It is no dependency, since its version must be that of the application's Jackson.
 */
final class Times extends SimpleModule {
  private static final long serialVersionUID = 1;

  Times() {
    super("sluice.Times");
    add(Instant.class, DateTimeFormatter.ISO_INSTANT, Instant::parse);
    add(LocalDate.class, DateTimeFormatter.ISO_LOCAL_DATE, LocalDate::parse);
    add(LocalTime.class, DateTimeFormatter.ISO_LOCAL_TIME, LocalTime::parse);
    add(LocalDateTime.class, DateTimeFormatter.ISO_LOCAL_DATE_TIME, LocalDateTime::parse);
    add(OffsetDateTime.class, DateTimeFormatter.ISO_OFFSET_DATE_TIME, OffsetDateTime::parse);
    add(ZonedDateTime.class, DateTimeFormatter.ISO_OFFSET_DATE_TIME, ZonedDateTime::parse);
    addSerializer(YearMonth.class, ToStringSerializer.instance).addDeserializer(YearMonth.class, reader(YearMonth.class, YearMonth::parse));
    addSerializer(Period.class, ToStringSerializer.instance).addDeserializer(Period.class, reader(Period.class, Period::parse));
    addDeserializer(Duration.class, reader(Duration.class, text -> Duration.parse(text.contains("P") ? text : "PT" + text + "S")));
    addSerializer(
        Duration.class,
        new JsonSerializer<>() {
          @Override
          public void serialize(Duration span, JsonGenerator out, SerializerProvider provider) throws IOException {
            out.writeNumber(BigDecimal.valueOf(span.getSeconds()).add(BigDecimal.valueOf(span.getNano(), 9)));
          }
        });
  }

  private <T extends TemporalAccessor> void add(Class<T> type, DateTimeFormatter format, Function<String, T> parse) {
    addDeserializer(type, reader(type, parse));
    addSerializer(
        type,
        new JsonSerializer<T>() {
          @Override
          public void serialize(T time, JsonGenerator out, SerializerProvider provider) throws IOException {
            out.writeString(format.format(time));
          }
        });
  }

  private static <T> JsonDeserializer<T> reader(Class<T> type, Function<String, T> parse) {
    return new JsonDeserializer<>() {
      @Override
      public T deserialize(JsonParser in, DeserializationContext context) throws IOException {
        var text = in.currentToken().isNumeric() ? in.getDecimalValue().toPlainString() : in.getText();
        try {
          return parse.apply(text);
        } catch (DateTimeException e) {
          throw context.weirdStringException(text, type, e.getMessage());
        }
      }
    };
  }
}
