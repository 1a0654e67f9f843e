from models.questions import starter
from models.questions.training import from_written_questions
from models.training import Run, choose_device

if __name__ == "__main__":
    run = Run(
        choose_device("auto"), report=lambda epoch, most, _: print(f"epoch {epoch} of {most}")
    )
    starter.replace(from_written_questions(run).save())
    print(starter.version(starter.artifact()), "is written")
