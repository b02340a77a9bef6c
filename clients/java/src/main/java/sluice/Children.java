package sluice;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import java.net.URLEncoder;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.concurrent.CancellationException;

/** A group of children, which is written and read a page at a time. */
final class Children {
  private static final int MOST_IN_A_PAGE = 1000;
  /** Leaves room, in what a node takes, for the job that fills a page. */
  private static final int FULL_PAGE_BYTES = 2 << 20;

  private final Journal journal;
  private final String name;

  Children(Journal journal, String name) {
    this.journal = journal;
    this.name = name;
  }

  List<Long> spawn(List<NewJob> jobs) throws InterruptedException {
    journal.begin(name, "children");
    var ids = new ArrayList<Long>();
    var left = jobs.iterator();
    do {
      var request = Json.object().put("name", name).put("offset", ids.size());
      var page = request.putArray("jobs");
      for (int bytes = 0; left.hasNext() && page.size() < MOST_IN_A_PAGE && bytes < FULL_PAGE_BYTES; ) {
        var job = left.next().fields;
        page.add(job);
        bytes += Json.text(job).length();
      }
      journal.call("children", request).path("ids").forEach(id -> ids.add(id.asLong()));
    } while (left.hasNext());
    return ids;
  }

  <T> Iterator<Result<T>> results(Class<T> type) {
    return new Iterator<>() {
      private Iterator<JsonNode> page = Collections.emptyIterator();
      private JsonNode next = Json.tree(0);

      @Override
      public boolean hasNext() {
        while (!page.hasNext() && next.isNumber()) {
          var answer = read(next.asInt());
          page = answer.path("children").iterator();
          next = answer.path("next");
        }
        return page.hasNext();
      }

      @Override
      public Result<T> next() {
        if (!hasNext()) {
          throw new NoSuchElementException();
        }
        return result(page.next(), type);
      }
    };
  }

  private JsonNode read(int offset) {
    journal.throwIfStopped();
    try {
      return journal.call("children?name=" + URLEncoder.encode(name, UTF_8) + "&offset=" + offset + "&limit=" + MOST_IN_A_PAGE, null);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      journal.throwIfStopped();
      throw new CancellationException("the thread was interrupted as it read the children " + name);
    }
  }

  private <T> Result<T> result(JsonNode child, Class<T> type) {
    long id = child.path("id").asLong();
    var state = Result.State.of(child.path("state").asText());
    var output = state == Result.State.SUCCEEDED ? journal.readSent("the output of job " + id, child.get("output"), type) : null;
    return new Result<>(id, state, output, child.path("reason").textValue());
  }
}
